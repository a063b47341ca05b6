import { ANYWHERE, type Flow, resolvePeers } from "../../firewall/flow.ts";
import type { Spec } from "../../spec/index.ts";
import { getFamily } from "../../util/address.ts";

/** Parameters for New-NetFirewallRule. */
export interface FirewallRule {
  name: string;
  protocol: string;
  ports?: string;
  /** Whether the nodes are among its sources. The script lists them once, for all rules. */
  fromNodes: boolean;
  from: string[];
}

const PROTOCOLS: Record<string, string> = { all: "Any", icmp: "ICMPv4", tcp: "TCP", udp: "UDP" };

export function buildFirewallRules(spec: Spec, flows: Flow[]): FirewallRule[] {
  return flows.flatMap(({ name, protocol, fromPort, toPort, from }) => {
    const { groups, cidrs } = resolvePeers(spec, from, { kind: "host", networks: [] });
    const ranges = cidrs.filter((cidr) => getFamily(cidr) === 4);
    // Windows treats an empty source list as any source.
    if (groups.length + ranges.length === 0) return [];
    const sources = ranges.some((cidr) => ANYWHERE.includes(cidr))
      ? { fromNodes: false, from: ["Any"] }
      : { fromNodes: groups.length > 0, from: ranges };
    const hasPorts = (protocol === "tcp" || protocol === "udp") && fromPort !== undefined;
    const ports = fromPort === toPort ? String(fromPort) : `${fromPort}-${toPort}`;
    return [{ name, protocol: PROTOCOLS[protocol] ?? String(protocol), ...(hasPorts && { ports }), ...sources }];
  });
}
