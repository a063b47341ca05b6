import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import { runCommand, runJson } from "../../command.ts";

interface LinkEntry {
  ifname: string;
  mtu: number;
  master?: string;
  link_netnsid?: number;
}

/** The CNI plugin sets the MTU only when a pod starts. This sets `mtu` on running pods. */
export async function syncPodMtu(mtu: number): Promise<void> {
  const links = await runJson<LinkEntry[]>("ip", ["-json", "link", "show"]);
  const ports = links.filter((link) => link.master === MESH.bridge && link.mtu !== mtu);
  const setMtu = (device: string, ...scope: string[]): Promise<string> =>
    runCommand("ip", [...scope, "link", "set", "dev", device, "mtu", String(mtu)]);
  const namespaces = ports.length > 0 ? await runJson<{ name: string; id?: number }[]>("ip", ["-json", "netns"]) : [];
  for (const port of ports) {
    const namespace = namespaces.find(({ id }) => id !== undefined && id === port.link_netnsid);
    // The host's end last, since it marks the pod as done.
    if (namespace) await setMtu("eth0", "-netns", namespace.name);
    await setMtu(port.ifname);
  }
  if (links.some((link) => link.ifname === MESH.bridge && link.mtu !== mtu)) await setMtu(MESH.bridge);
}
