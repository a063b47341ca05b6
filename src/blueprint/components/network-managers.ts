import type { CleanupTargets } from "../../state/host-facts.ts";
import { joinLines, toUnit } from "../../util/formats.ts";
import type { HostFile } from "../types.ts";

/** Matches the bridge plugin's name for the host end of a pod's veth pair. */
const POD_LINKS = "veth????????";

export const MANAGER_FILES = {
  networkManager: "/etc/NetworkManager/conf.d/zz-hawser.conf",
  networkd: "/etc/systemd/network/00-hawser.network",
  networkdRoutes: "/etc/systemd/networkd.conf.d/hawser.conf",
  networkManagerEni: "/etc/NetworkManager/conf.d/zz-hawser-eni.conf",
  networkdEni: "/etc/systemd/network/00-hawser-eni.network",
  networkdEniRoutes: "/etc/systemd/networkd.conf.d/hawser-eni.conf",
  udev: "/etc/systemd/network/00-hawser.link",
} as const;

/**
 * Configures the host's network managers to ignore the cluster's links and routes. All files are written whichever
 * manager the host has, so that they also apply to one that is installed later.
 */
export function buildNetworkManagerFiles({ links, routes = [] }: CleanupTargets): HostFile[] {
  const names = [...links, POD_LINKS];
  const devices = names.map((name) => `interface-name:${name}`).join(";");
  const files: HostFile[] = [
    // `+=`, in a file that is read late, adds to the user's own list.
    { path: MANAGER_FILES.networkManager, content: joinLines("[keyfile]", `unmanaged-devices+=${devices}`) },
    { path: MANAGER_FILES.networkd, content: toUnit({ Match: { Name: names.join(" ") }, Link: { Unmanaged: "yes" } }) },
    // udev would otherwise replace a new link's MAC after its peers had learned it.
    {
      path: MANAGER_FILES.udev,
      content: toUnit({ Match: { OriginalName: names.join(" ") }, Link: { MACAddressPolicy: "none" } }),
    },
  ];
  if (routes.length > 0) {
    // When networkd starts, it removes the routes that it did not create from the links that it manages.
    files.push({ path: MANAGER_FILES.networkdRoutes, content: toUnit({ Network: { ManageForeignRoutes: "no" } }) });
  }
  return files.map((file) => ({ ...file, early: true }));
}
