/**
 * nftables accepts everything once its rules are flushed. So the rules mark accepted packets, and tc filters on the
 * bridge and on each pod's port drop unmarked packets.
 */
import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import { runCommand } from "../../command.ts";

export const MARKS = { leftPod: 0x400, entersPod: 0x800 } as const;

/** The link group of pod ports, which distinguishes them from the ports of other bridges. */
export const PORT_GROUP = 0x4857;

export async function installMarkFilters(port: string): Promise<void> {
  const links = [
    `link set dev ${port} group ${PORT_GROUP}`,
    `link set dev ${MESH.bridge} type bridge nf_call_iptables 1 nf_call_ip6tables 1`,
  ];
  const filters = [
    ...buildFilterCommands(MESH.bridge, "ingress", MARKS.leftPod),
    ...buildFilterCommands(port, "egress", MARKS.entersPod),
  ];
  await Promise.all([
    runCommand("ip", ["-batch", "-"], { input: `${links.join("\n")}\n` }),
    // Two pods that start concurrently on a new bridge can race to create its qdisc.
    runCommand("tc", ["-batch", "-"], { input: `${filters.join("\n")}\n` }).catch(() =>
      runCommand("tc", ["-batch", "-"], { input: `${filters.join("\n")}\n` }),
    ),
  ]);
}

function buildFilterCommands(link: string, direction: "ingress" | "egress", mark: number): string[] {
  // Classic BPF: load the packet's mark; if it has the `mark` bit, continue with the next filter; otherwise drop.
  const instructions = ["32 0 0 4294963220", `69 0 1 ${mark}`, "6 0 0 4294967295", "6 0 0 2"];
  return [
    `qdisc replace dev ${link} clsact`,
    `filter replace dev ${link} ${direction} pref 1 handle 1 bpf direct-action bytecode "${instructions.length},${instructions}"`,
  ];
}
