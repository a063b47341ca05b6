/**
 * A host port applies to every local address. In kube-proxy's nftables mode its rule can run before the Service's, so
 * the ingress controller would receive port 80 of every Service address.
 */
import { difference } from "es-toolkit";
import { FAMILIES, filterByFamily } from "../../../firewall/ranges.ts";
import { ADDRESS_BITS } from "../../../util/address.ts";
import { joinLines } from "../../../util/formats.ts";
import { runCommand, splitLines } from "../../command.ts";
import { listIptablesExecutables } from "../../iptables.ts";
import { IP } from "../policy/syntax.ts";

/** portmap appends to this chain, and accepts one that already exists. */
const CHAIN = "CNI-HOSTPORT-DNAT";
const SUFFIX = "-m comment --comment hawser-floating -j RETURN";

export async function syncHostPortExemptions(addresses: string[]): Promise<void> {
  for (const family of FAMILIES) {
    const desired = filterByFamily(family, addresses).map(
      (address) => `${CHAIN} -d ${address}/${ADDRESS_BITS[family]} ${SUFFIX}`,
    );
    for (const executable of listIptablesExecutables(IP[family], "nat")) await syncRules(executable, desired);
  }
}

async function syncRules(executable: string, desired: string[]): Promise<void> {
  const listing = await runCommand(executable, ["--wait", "-t", "nat", "-S", CHAIN]).catch(() => "");
  const existing = splitLines(listing).flatMap((line) => (line.endsWith(SUFFIX) ? line.replace(/^-A /, "") : []));
  const commands = [
    ...difference(existing, desired).map((rule) => `-D ${rule}`),
    ...difference(desired, existing).map((rule) => `-I ${rule}`),
  ];
  if (commands.length === 0) return;
  const input = joinLines("*nat", !listing && `-N ${CHAIN}`, ...commands, "COMMIT");
  await runCommand(`${executable}-restore`, ["--wait", "--noflush"], { input });
}
