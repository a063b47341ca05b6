import { MANAGER_FILES } from "../blueprint/components/network-managers.ts";
import { runCommand, tryCommand } from "./command.ts";

/** Neither touches a link whose settings are unchanged. udev notices new files by itself. */
const RELOADS = [
  {
    paths: [MANAGER_FILES.networkManager, MANAGER_FILES.networkManagerEni],
    unit: "NetworkManager.service",
    reload: ["nmcli", "general", "reload", "conf"],
  },
  {
    paths: [MANAGER_FILES.networkd, MANAGER_FILES.networkdEni],
    unit: "systemd-networkd.service",
    reload: ["networkctl", "reload"],
  },
] as const;

/** Reloads each running network manager whose file is in `changed`. It never restarts one. */
export async function reloadNetworkManagers(changed: string[]): Promise<void> {
  await Promise.all(
    RELOADS.map(async ({ paths, unit, reload: [executable, ...args] }) => {
      if (paths.some((path) => changed.includes(path)) && (await tryCommand("systemctl", ["is-active", unit])))
        await runCommand(executable, args);
    }),
  );
}
