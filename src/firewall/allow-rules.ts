/** Allow rules for firewalld or ufw, since a packet must pass every firewall on a host. */
import { type Family, getFamily, getPrefixLength, getSubnetAt } from "../util/address.ts";
import { joinLines } from "../util/formats.ts";
import { filterByFamily, removeNestedRanges } from "./ranges.ts";
import { formatPorts, getProtocolNumber } from "./ruleset.ts";
import type { AllowlistEntry, HostPolicy, HostRule, Traffic } from "./types.ts";

export interface AllowRules {
  input: (Traffic & { name: string; source: string })[];
  /** Allowed from any source. With IPVS, traffic to a LoadBalancer Service passes the input chain. */
  destinations?: string[];
  /** Forwarded from and to these ranges. */
  pods: string[];
  /** The subset of `pods` that contains only pod addresses. */
  onlyPods: string[];
}

export function buildAllowRules(policy: HostPolicy, nodes: AllowlistEntry[]): AllowRules {
  // Hawser's table restricts a guarded port to node addresses, so this rule need not change when nodes do.
  const listPeerRanges = ({ groups, guarded }: HostRule): string[] =>
    groups.flatMap((group) => {
      if (guarded) return policy.networks;
      return nodes.filter((node) => group !== "control-planes" || node.controlPlane).map(({ address }) => address);
    });
  const input = policy.rules.flatMap((rule) => {
    const { name, protocol, fromPort, toPort } = rule;
    return removeNestedRanges([...rule.cidrs, ...listPeerRanges(rule)])
      .filter((source) => protocol !== (getFamily(source) === 4 ? 58 : "icmp"))
      .map((source) => ({ name, protocol, fromPort, toPort, source }));
  });
  const destinations = policy.loadBalancer?.isCandidate ? policy.loadBalancer.ranges : [];
  return { input, destinations, pods: policy.pods, onlyPods: policy.podRangesAreShared ? [] : policy.pods };
}

/** A policy applies regardless of an interface's zone, and does not change any node's zone. */
export function formatFirewalldPolicy({ input, destinations = [], pods }: AllowRules, egress: "HOST" | "ANY"): string {
  const formatRule = (direction: string, range: string, element = ""): string =>
    `  <rule family="ipv${getFamily(range)}"><${direction} address="${range}"/>${element}<accept/></rule>`;
  const formatElement = (traffic: Traffic): string => {
    if (traffic.protocol === "all") return "";
    const ports = formatPorts(traffic);
    return ports
      ? `<port port="${ports}" protocol="${traffic.protocol}"/>`
      : `<protocol value="${getProtocolNumber(traffic.protocol)}"/>`;
  };
  const rules =
    egress === "HOST"
      ? [
          ...input.map((allowRule) => formatRule("source", allowRule.source, formatElement(allowRule))),
          ...destinations.map((range) => formatRule("destination", range)),
        ]
      : pods.flatMap((range) => [formatRule("source", range), formatRule("destination", range)]);
  const zones = ['  <ingress-zone name="ANY"/>', `  <egress-zone name="${egress}"/>`];
  return formatFirewalldFile("policy", ' priority="-100" target="CONTINUE"', [...zones, ...new Set(rules)]);
}

/**
 * firewalld 2 applies no policy between two interfaces that are in no zone, so pods need one. It allows no traffic.
 * It lists both halves of each range: a range duplicated in another zone puts firewalld in its failed state.
 * Uses `onlyPods`, since any other host in those ranges would leave the zone that allows its SSH logins.
 */
export function formatFirewalldZone({ onlyPods }: AllowRules): string | undefined {
  if (onlyPods.length === 0) return undefined;
  const halves = onlyPods.flatMap((range) =>
    [0, 1].map((half) => getSubnetAt(range, getPrefixLength(range) + 1, half)),
  );
  return formatFirewalldFile(
    "zone",
    "",
    halves.map((range) => `  <source address="${range}"/>`),
  );
}

function formatFirewalldFile(tag: string, attributes: string, body: string[]): string {
  const description = "  <description>Kept by Hawser. Change it through cluster.yaml.</description>";
  return joinLines(
    '<?xml version="1.0" encoding="utf-8"?>',
    `<${tag}${attributes}>`,
    description,
    ...body,
    `</${tag}>`,
  );
}

const UFW_BEGIN = "# BEGIN Hawser. Change this through cluster.yaml.";
const UFW_END = "# END Hawser";

/** Adds Hawser's section to ufw's after.rules, or removes it without `allowRules`. User deny rules take precedence. */
export function withUfwSection(text: string, family: Family, allowRules?: AllowRules): string {
  const [begin, end] = [text.indexOf(`\n${UFW_BEGIN}`), text.indexOf(UFW_END)];
  const [before, after] =
    begin < 0 || end < begin ? [text, ""] : [text.slice(0, begin), text.slice(end + UFW_END.length + 1)];
  if (!allowRules) return before + after;
  const chain = family === 4 ? "ufw-after" : "ufw6-after";
  const input = allowRules.input.filter(({ source }) => getFamily(source) === family);
  const section = joinLines(
    UFW_BEGIN,
    "*filter",
    ...input.map(({ source, ...traffic }) => `-A ${chain}-input -s ${source}${formatUfwMatch(traffic)} -j ACCEPT`),
    ...filterByFamily(family, allowRules.destinations ?? []).map((range) => `-A ${chain}-input -d ${range} -j ACCEPT`),
    ...filterByFamily(family, allowRules.pods).flatMap((range) =>
      ["-s", "-d"].map((direction) => `-A ${chain}-forward ${direction} ${range} -j ACCEPT`),
    ),
    "COMMIT",
    UFW_END,
  );
  return `${before}\n${section}${after}`;
}

function formatUfwMatch(traffic: Traffic): string {
  if (traffic.protocol === "all") return "";
  const ports = formatPorts(traffic, ":");
  return ports ? ` -p ${traffic.protocol} --dport ${ports}` : ` -p ${getProtocolNumber(traffic.protocol)}`;
}
