import { partition } from "es-toolkit";
import type { Family } from "../util/address.ts";
import type { NodeGroup } from "./flow.ts";
import { FAMILIES, filterByFamily, removeNestedRanges } from "./ranges.ts";
import type { AllowlistEntry, HostPolicy, HostRule, Traffic } from "./types.ts";

export const FIREWALL_TABLE = "inet hawser-firewall";

const IP = { 4: "ip", 6: "ip6" } as const;
const ESTABLISHED = "ct state established,related accept";

/** Traffic that every host requires: path MTU discovery, neighbor discovery and DHCP. */
const ESSENTIAL_RULES = [
  "meta l4proto { 1, 2, 58 } accept",
  "meta nfproto ipv4 udp sport 67 udp dport 68 accept",
  "ip6 saddr fe80::/10 udp dport 546 accept",
];

/** Input for `nft --file` that replaces Hawser's table in one transaction or, without `policy`, removes it. */
export function formatRuleset(policy: HostPolicy | undefined, nodes: AllowlistEntry[], sshPorts: number[]): string {
  const removal = [`table ${FIREWALL_TABLE}`, `delete table ${FIREWALL_TABLE}`];
  const table = policy
    ? formatBlock(`table ${FIREWALL_TABLE}`, [...formatSets(policy, nodes), ...formatChains(policy, sshPorts)])
    : [];
  return `${[...removal, ...table].join("\n")}\n`;
}

function formatBlock(header: string, body: string[]): string[] {
  return [`${header} {`, ...body.map((line) => `  ${line}`), "}"];
}

const getSetName = (group: NodeGroup, family: Family): string =>
  `${group === "control-planes" ? "control_planes" : "nodes"}${family}`;

function formatSets(policy: HostPolicy, nodes: AllowlistEntry[]): string[] {
  return (["nodes", "control-planes"] as const).flatMap((group) => {
    const addresses = nodes.filter((node) => group === "nodes" || node.controlPlane).map(({ address }) => address);
    const allAddresses = [...new Set([...addresses, ...policy.controlPlanes])].sort();
    return FAMILIES.flatMap((family) => {
      const familyRanges = filterByFamily(family, allAddresses);
      const elements = familyRanges.length > 0 ? [`elements = { ${familyRanges.join(", ")} }`] : [];
      // The nft in older kube-proxy images crashes on a set that a newer nft has declared with `type`.
      return formatBlock(`set ${getSetName(group, family)}`, [`typeof ${IP[family]} saddr`, ...elements]);
    });
  });
}

function formatChains(policy: HostPolicy, sshPorts: number[]): string[] {
  const isStrict = policy.mode === "strict";
  const guarded = policy.rules.filter((rule) => rule.guarded);
  // An all-protocol rule must not expose etcd, so it is evaluated after the guarded ports.
  const [allProtocolRules, singleProtocolRules] = partition(policy.rules, ({ protocol }) => protocol === "all");
  return [
    // Before DNAT, after which a NodePort can no longer be distinguished from a pod's port.
    ...formatBlock("chain prerouting", [
      "type filter hook prerouting priority -110",
      ESTABLISHED,
      ...formatRoutedDropRules(policy),
      "fib daddr type local goto host",
    ]),
    // For broadcasts, and for packets that DNAT redirected to this host.
    ...formatBlock("chain input", [
      "type filter hook input priority -10",
      ESTABLISHED,
      "fib daddr type != unicast goto host",
    ]),
    // After masquerading, a pod's packet would have its node's source address.
    ...formatBlock("chain forward", [
      "type filter hook forward priority -10",
      ESTABLISHED,
      ...formatPodToNodeRules(policy),
    ]),
    ...formatBlock("chain host", [
      'iifname "lo" accept',
      ...(sshPorts.length > 0 ? [`tcp dport { ${sshPorts.join(", ")} } accept comment "ssh"`] : []),
      ...formatServiceRules(policy),
      ...guarded.map((rule) => `${formatTrafficMatch(rule)} goto admitted comment "${rule.name}"`),
      ...(isStrict ? [...ESSENTIAL_RULES, ...allProtocolRules.flatMap(formatAcceptRules), "goto admitted"] : []),
    ]),
    ...formatBlock("chain admitted", [...singleProtocolRules.flatMap(formatAcceptRules), "counter drop"]),
  ];
}

function formatRangeMatch(field: "saddr" | "daddr", family: Family, ranges: string[]): string[] {
  const familyRanges = filterByFamily(family, ranges);
  return familyRanges.length > 0 ? [`${IP[family]} ${field} { ${familyRanges.join(", ")} }`] : [];
}

/** Without these rules a node forwards for any host that routes the pod or Service ranges through it. */
function formatRoutedDropRules({ routedSources, pods, services }: HostPolicy): string[] {
  if (!routedSources) return [];
  return FAMILIES.flatMap((family) =>
    formatRangeMatch("daddr", family, removeNestedRanges([...pods, ...services])).map((target) => {
      const sources = [`{ ${filterByFamily(family, routedSources).join(", ")} }`, `@${getSetName("nodes", family)}`];
      const externalSourceMatch = sources.map((source) => `${IP[family]} saddr != ${source}`).join(" ");
      return `iifname != "lo" ${target} ${externalSourceMatch} counter drop comment "routed"`;
    }),
  );
}

function formatPodToNodeRules({ pods, rules }: HostPolicy): string[] {
  const guarded = rules.filter((rule) => rule.guarded);
  return FAMILIES.flatMap((family) =>
    formatRangeMatch("saddr", family, pods).flatMap((source) =>
      guarded.map(
        (rule) =>
          `${source} ${IP[family]} daddr @${getSetName(rule.to, family)} ${formatTrafficMatch(rule)} goto admitted`,
      ),
    ),
  );
}

/** With IPVS, a Service address is a local address of the host. */
function formatServiceRules({ pods, services, loadBalancer }: HostPolicy): string[] {
  const { ranges = [], isCandidate = false } = loadBalancer ?? {};
  return FAMILIES.flatMap((family) => [
    ...formatRangeMatch("daddr", family, removeNestedRanges([...services, ...ranges])).flatMap((target) =>
      formatRangeMatch("saddr", family, pods).map((source) => `${source} ${target} accept`),
    ),
    ...formatRangeMatch("daddr", family, isCandidate ? ranges : []).map(
      (target) => `${target} accept comment "load-balancer"`,
    ),
  ]);
}

function formatAcceptRules(rule: HostRule): string[] {
  const sources = FAMILIES.flatMap((family) => [
    ...new Set(rule.groups.map((group) => `${IP[family]} saddr @${getSetName(group, family)}`)),
    ...formatRangeMatch("saddr", family, rule.cidrs),
  ]);
  return sources.map((source) =>
    [source, formatTrafficMatch(rule), `accept comment "${rule.name}"`].filter(Boolean).join(" "),
  );
}

export function formatPorts({ protocol, fromPort, toPort = fromPort }: Traffic, separator = "-"): string | undefined {
  if ((protocol !== "tcp" && protocol !== "udp") || fromPort === undefined) return undefined;
  return fromPort === toPort ? `${fromPort}` : `${fromPort}${separator}${toPort}`;
}

/** By number, since a name would need /etc/protocols. */
export function getProtocolNumber(protocol: Exclude<Traffic["protocol"], "all">): number {
  return typeof protocol === "number" ? protocol : { icmp: 1, tcp: 6, udp: 17 }[protocol];
}

function formatTrafficMatch(traffic: Traffic): string {
  if (traffic.protocol === "all") return "";
  const ports = formatPorts(traffic);
  return ports ? `${traffic.protocol} dport ${ports}` : `meta l4proto ${getProtocolNumber(traffic.protocol)}`;
}
