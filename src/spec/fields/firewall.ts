import * as z from "zod";
import { field, parsed } from "../field.ts";
import { LIMITS } from "../limits.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { cidr } from "../types.ts";
import { awsId } from "./aws.ts";

/** Other spellings of a protocol, and the one that Cluster API uses. */
const PROTOCOLS = new Map([
  ["all", "-1"],
  ["1", "icmp"],
  ["6", "tcp"],
  ["17", "udp"],
  ["icmpv6", "58"],
  ["sctp", "132"],
]);

function parseProtocol(text: string): string {
  const protocol = PROTOCOLS.get(text.toLowerCase()) ?? text.toLowerCase();
  if (/^(tcp|udp|icmp|-1)$/.test(protocol) || (/^[1-9]\d{0,2}$/.test(protocol) && Number(protocol) < 255))
    return protocol;
  return rejectValue(
    `${quoteValue(text)} is not a protocol`,
    'Use tcp, udp, icmp, "-1" for all, or an IP protocol number.',
  );
}

const defineCidrList = () => z.array(cidr()).max(LIMITS.nodes).prefault([]);
const definePortOrCode = () => z.int().min(-1).max(65535).optional();

const rule = z.strictObject({
  description: field(parsed("text", (text) => text).default("additional rule"), {
    description: "What the rule is for.",
    example: "metrics",
  }),
  protocol: field(parsed("protocol", parseProtocol), {
    description: '`tcp`, `udp`, `icmp`, `"-1"` for all, or an IP protocol number such as `"58"` for ICMPv6.',
    example: "tcp",
  }),
  fromPort: field(definePortOrCode(), {
    description: "The first port, for TCP and UDP. For ICMP, the type, or -1 for all. Other protocols ignore it.",
    example: 9100,
  }),
  toPort: field(definePortOrCode(), {
    description: "The last port. For ICMP, the code, or -1 for all.",
    example: 9100,
    derived: "fromPort; for ICMP, all codes",
  }),
  cidrBlocks: field(defineCidrList(), {
    description: "The IPv4 ranges that may connect.",
    example: ["198.51.100.0/24"],
  }),
  ipv6CidrBlocks: field(defineCidrList(), {
    description: "The IPv6 ranges that may connect.",
    example: ["2001:db8::/48"],
  }),
  sourceSecurityGroupIds: field(z.array(awsId("security group ID", "sg")).prefault([]), {
    description: "AWS security groups whose members may connect. The host firewall admits private ranges for them.",
    example: ["sg-0123456789abcdef0"],
  }),
  sourceSecurityGroupRoles: field(z.array(z.enum(["controlplane", "node"])).prefault([]), {
    description: "The cluster's own hosts that may connect; `node` is all of them. This works without AWS too.",
    example: ["node"],
    derived: "controlplane, if the rule names no source",
  }),
});

export type IngressRule = z.output<typeof rule>;

const EXAMPLE_RULE = { description: "metrics", protocol: "tcp", fromPort: 9100, cidrBlocks: ["198.51.100.0/24"] };
const defineRuleList = () => z.array(rule).max(1000).prefault([]);

const settings = z.strictObject({
  mode: field(z.enum(["guard", "strict", "off"]).default("guard"), {
    description:
      "`guard` closes the cluster's own ports to other machines, and nothing else. `strict` also closes every other port but SSH. `off` leaves the hosts' firewalls alone.",
    example: "strict",
  }),
  apiCidrs: field(defineCidrList(), {
    description: "Who may reach the API, besides nodes and pods. Include your load balancer's addresses.",
    example: ["203.0.113.0/24"],
    derived: "anyone on the host firewall, and the VPC on AWS",
  }),
  nodePortCidrs: field(defineCidrList(), {
    description: "Who may reach NodePorts, besides nodes and pods. `0.0.0.0/0` makes them public.",
    example: ["203.0.113.0/24"],
    derived: "private ranges and the nodes' own networks",
  }),
  joinCidrs: field(defineCidrList(), {
    description: "Where workers that are joined by hand come from. Every address in these ranges counts as a node.",
    example: ["198.51.100.128/25"],
  }),
  additionalNodeIngressRules: field(defineRuleList(), {
    description: "More traffic to admit on every node, control planes included, in Cluster API's shape.",
    example: [EXAMPLE_RULE],
  }),
  additionalControlPlaneIngressRules: field(defineRuleList(), {
    description: "More traffic to admit on control planes.",
    example: [EXAMPLE_RULE],
  }),
});

export const firewall = field(settings.prefault({}), {
  description: "Who may reach the nodes. It feeds the host firewall and, with `aws`, the security groups.",
  example: { mode: "strict", apiCidrs: ["203.0.113.0/24"] },
});
