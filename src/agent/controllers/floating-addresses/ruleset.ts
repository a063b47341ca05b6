/** A floating address is local to its holder, so without these rules it would also lead to sshd and the kubelet. Pure. */
import { FAMILIES, filterByFamily } from "../../../firewall/ranges.ts";
import type { FloatingAddress } from "../../../protocol/floating-addresses.ts";
import { getFamily } from "../../../util/address.ts";
import { joinLines } from "../../../util/formats.ts";
import { IP } from "../policy/syntax.ts";

const LOOPBACK = 'iifname "lo" accept';
const ICMP = "meta l4proto { 1, 58 } accept";

export const listAddresses = (entries: FloatingAddress[]): string[] => entries.map(({ address }) => address);

function formatRules(addresses: string[], statement: string): string[] {
  return FAMILIES.flatMap((family) => {
    const matching = filterByFamily(family, addresses);
    return matching.length > 0 ? [`${IP[family]} daddr { ${matching.join(", ")} } ${statement}`] : [];
  });
}

/** New TCP connections to `pausedAddresses` are dropped, so that their clients retransmit to the next holder. */
export function formatFloatingTable(entries: FloatingAddress[], pausedAddresses: string[], usesIpvs: boolean): string {
  const portRules = entries.flatMap(({ address, ports }) =>
    ports.map((port) => `${IP[getFamily(address)]} daddr ${address} ${port.replace("/", " dport ")} accept`),
  );
  // Except with IPVS, a Service's packet has been translated by then, unless the service proxy has no rule for it.
  const translated = usesIpvs ? [] : listAddresses(entries.filter(({ service }) => service));
  return joinLines(
    // Before DNAT, which would apply NodePorts and host ports to these addresses too.
    "chain prerouting {",
    "type filter hook prerouting priority -120",
    LOOPBACK,
    ...formatRules(pausedAddresses, "tcp flags & (syn | ack) == syn drop"),
    ...formatRules(listAddresses(entries), "goto ports"),
    "}",
    ...["chain ports {", ICMP, ...portRules, "counter drop", "}"],
    "chain input {",
    "type filter hook input priority 5",
    ...[LOOPBACK, ICMP, ...formatRules(translated, "counter drop")],
    "}",
  );
}
