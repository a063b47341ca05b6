/** Hawser's own keepalived process. It shares no file, PID file or unit with the distribution's. */
import { FLOATING } from "../../../protocol/floating-addresses.ts";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import { joinLines, toUnit } from "../../../util/formats.ts";
import type { HostFile } from "../../types.ts";

const CONFIG_PATH = `${PATHS.config}/keepalived.conf`;
const RUNTIME_DIRECTORY = "hawser-keepalived";

/** The agent writes the instances into `directory`. */
export function formatKeepalivedConfig(directory: string = FLOATING.directory): string {
  return joinLines(
    "global_defs {",
    "  # Without a name, keepalived 2.3 locks the PID file of another keepalived's BFD process.",
    "  instance hawser",
    "  vrrp_version 3",
    "  vrrp_priority -20",
    "  max_auto_priority -1",
    "  # After a partition, the node that gives an address up makes the other announce it again.",
    "  vrrp_higher_prio_send_advert true",
    "  vrrp_garp_master_repeat 2",
    "  vrrp_garp_master_delay 1",
    "  vrrp_garp_master_refresh 10",
    "}",
    `include ${directory}/*.conf`,
  );
}

export function listKeepalivedArguments(configPath: string, runtimeDirectory: string): string[] {
  return [
    ...["--dont-fork", "--vrrp", `--use-file=${configPath}`],
    ...[`--pid=${runtimeDirectory}/parent.pid`, `--vrrp_pid=${runtimeDirectory}/vrrp.pid`],
  ];
}

const unit = toUnit({
  Unit: {
    Description: "Hawser's floating addresses",
    Wants: "network-online.target",
    // At shutdown it stops first, and so hands the addresses over while the node still serves them.
    After: `network-online.target ${UNITS.containerd} ${UNITS.kubelet}`,
    StartLimitIntervalSec: "0",
  },
  Service: {
    // Through env, since SELinux would confine keepalived to the distribution's paths.
    ExecStart: `/usr/bin/env keepalived ${listKeepalivedArguments(CONFIG_PATH, `/run/${RUNTIME_DIRECTORY}`).join(" ")}`,
    ExecReload: "/bin/kill -HUP $MAINPID",
    // A killed keepalived leaves its addresses on the link.
    ExecStopPost: `-/usr/bin/env ip -force -batch ${FLOATING.deletions}`,
    RuntimeDirectory: RUNTIME_DIRECTORY,
    Restart: "always",
    RestartSec: "1",
    TimeoutStopSec: "5",
    OOMScoreAdjust: "-999",
    CPUWeight: "10000",
  },
  Install: { WantedBy: "multi-user.target" },
});

export function buildKeepalivedFiles(): HostFile[] {
  const restarts = [FLOATING.unit];
  return [
    { path: CONFIG_PATH, content: formatKeepalivedConfig(), restarts },
    { path: `${PATHS.units}/${FLOATING.unit}`, content: unit, restarts },
  ];
}
