import { uniqBy } from "es-toolkit";
import { listFlows } from "../blueprint/compile.ts";
import { getPlugin } from "../blueprint/plugins/index.ts";
import { type Flow, isIn, resolvePeers, usesVpcPodAddresses } from "../firewall/flow.ts";
import { removeNestedRanges } from "../firewall/ranges.ts";
import { getProtocolNumber } from "../firewall/ruleset.ts";
import type { Traffic } from "../firewall/types.ts";
import type { NodeSpec, Spec } from "../spec/index.ts";
import { PORTS } from "../spec/ports.ts";
import { ADDRESS_BITS, getFamily } from "../util/address.ts";

/** Every node has the `node` group. `worker` is for nodes that are not control planes, and exists only if needed. */
export const GROUP_ROLES = ["node", "control-plane", "worker"] as const;
export type GroupRole = (typeof GROUP_ROLES)[number];

/** A rule with one source, in the form that EC2 returns. */
export interface GroupRule {
  protocol: string;
  fromPort?: number;
  toPort?: number;
  /** A CIDR, a group's ID, or the name of a managed group. */
  source: string;
  description: string;
}

export interface SecurityGroup {
  role: GroupRole;
  name: string;
  rules: GroupRule[];
}

/** Facts that come from the EC2 API. */
export interface Vpc {
  ranges: string[];
  controlPlaneAddresses: string[];
}

/** The description prefix of each managed rule. Other rules in the managed groups are not modified. */
export const RULE_PREFIX = "hawser: ";

const NAMED_PROTOCOLS: Record<string, string> = { 1: "icmp", 6: "tcp", 17: "udp", icmpv6: "58" };
const [ICMPV6, SCTP] = [58, 132];

export const getGroupName = ({ name }: Spec, role: GroupRole): string => `hawser-${name}-${role}`;

export function hasGroupRole(node: NodeSpec, role: GroupRole): boolean {
  return role === "node" || isIn("control-planes", node) === (role === "control-plane");
}

/** EC2 ignores the ports of most protocols, so they must not distinguish two rules. */
export function toEc2Form(
  protocol: string,
  fromPort?: number,
  toPort?: number,
): Omit<GroupRule, "source" | "description"> {
  const name = NAMED_PROTOCOLS[protocol] ?? protocol;
  if (name === "tcp" || name === "udp") return { protocol: name, fromPort: fromPort ?? 0, toPort: toPort ?? 65535 };
  if (name === "icmp" || name === "58") return { protocol: name, fromPort: fromPort ?? -1, toPort: toPort ?? -1 };
  return { protocol: name };
}

export function getRuleKey({ protocol, fromPort, toPort, source }: GroupRule): string {
  return [protocol, fromPort, toPort, source].join(" ");
}

export function buildSecurityGroups(spec: Spec, vpc: Vpc): SecurityGroup[] {
  const flows = [...listFlows(spec), ...buildIcmpFlows(spec)];
  const byRole: Record<GroupRole, Flow[]> = {
    node: flows.filter(({ to }) => to !== "control-planes"),
    "control-plane": flows.filter(({ to }) => to === "control-planes"),
    worker: [],
  };
  if (!getPlugin(spec).traits(spec).encapsulated) {
    const pods: Flow = { name: "pods", protocol: "all", from: ["nodes", "pods"], to: "nodes", why: "pod traffic" };
    byRole.worker.push(pods);
    byRole["control-plane"].push(...ALL_BUT_ETCD.map((traffic) => ({ ...pods, ...traffic })));
  }
  return GROUP_ROLES.filter((role) => byRole[role].length > 0).map((role) => ({
    role,
    name: getGroupName(spec, role),
    // EC2 rejects a whole request that contains a duplicate permission.
    rules: uniqBy(
      byRole[role].flatMap((flow) => buildRules(spec, flow, vpc)),
      getRuleKey,
    ),
  }));
}

const ALL_BUT_ETCD: Traffic[] = [
  { protocol: "tcp", fromPort: 0, toPort: PORTS.etcdClient - 1 },
  { protocol: "tcp", fromPort: PORTS.etcdMetrics + 1, toPort: 65535 },
  { protocol: "udp" },
  { protocol: "icmp" },
  { protocol: ICMPV6 },
  { protocol: SCTP },
];

function buildIcmpFlows({ network }: Spec): Flow[] {
  return network.podCidrs.map((range) => ({
    name: "icmp",
    protocol: getFamily(range) === 4 ? "icmp" : ICMPV6,
    from: ["nodes"],
    to: "nodes",
    why: "path MTU and health checks",
  }));
}

function buildRules(spec: Spec, flow: Flow, vpc: Vpc): GroupRule[] {
  const { groups, cidrs, securityGroups } = resolvePeers(spec, flow.from, { kind: "vpc", networks: vpc.ranges });
  const members = groups.flatMap((group) => {
    if (group !== "control-planes") return [getGroupName(spec, "node")];
    if (!usesVpcPodAddresses(spec)) return [getGroupName(spec, "control-plane")];
    // A control plane's pods share its groups, so only its own address distinguishes it from them.
    return vpc.controlPlaneAddresses.map((address) => `${address}/${ADDRESS_BITS[getFamily(address)]}`);
  });
  const protocol = flow.protocol === "all" ? "-1" : String(getProtocolNumber(flow.protocol));
  const traffic = toEc2Form(protocol, flow.fromPort, flow.toPort);
  const otherFamily = { icmp: 6, "58": 4 }[traffic.protocol];
  const ranges = removeNestedRanges(cidrs).filter((range) => getFamily(range) !== otherFamily);
  const description = formatDescription(flow.additional ? flow.why : `${flow.name}, ${flow.why}`);
  return [...members, ...securityGroups, ...ranges].map((source) => ({ ...traffic, source, description }));
}

/** EC2 accepts 255 characters from a restricted character set. */
function formatDescription(text: string): string {
  return (RULE_PREFIX + text.replace(/[^\w .\-:/()#,@[\]+=&;{}!$*]+/g, " ")).slice(0, 255).trimEnd();
}
