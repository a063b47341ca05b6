import { ADDRESS_BITS, countSubnets, getFamily, getNetworkCidr, getPrefixLength } from "../../util/address.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

const PODS = ["network", "podCidrs"];
const NODE_PREFIX = ["network", "nodePrefix"];
/** kube-controller-manager tracks at most 2^16 node subnets. */
const MAX_SUBNET_BITS = 16;
/** kubeadm's bounds on a Service range. Four bits are also its minimum for pods. */
const MAX_SERVICE_BITS = 20;
export const MIN_HOST_BITS = 4;
const KUBELET_MAX_PODS = 110;

function withPrefix(cidr: string, prefix: number): string {
  return getNetworkCidr(cidr.replace(/\d+$/, String(prefix)));
}

function* checkFamilies({ network }: Spec): Iterable<Issue> {
  const describeFamilies = (cidrs: string[]): string => cidrs.map((cidr) => `IPv${getFamily(cidr)}`).join(" then ");
  const keysWithDuplicateFamily = (["podCidrs", "serviceCidrs"] as const).filter(
    (key) => new Set(network[key].map(getFamily)).size < network[key].length,
  );
  for (const key of keysWithDuplicateFamily) {
    const message = `${network[key].join(" and ")} are of the same family`;
    yield { path: ["network", key], message, fix: "Kubernetes takes one range of each family; use one larger range." };
  }
  if (
    keysWithDuplicateFamily.length === 0 &&
    describeFamilies(network.podCidrs) !== describeFamilies(network.serviceCidrs)
  ) {
    yield {
      path: ["network", "serviceCidrs"],
      message: `Services are ${describeFamilies(network.serviceCidrs)}, but pods are ${describeFamilies(network.podCidrs)}`,
      fix: "Give podCidrs and serviceCidrs the same families in the same order. An IPv6 example: fd00:96::/112.",
      uses: [PODS],
    };
  }
}

function* checkServiceRangeSize({ network }: Spec): Iterable<Issue> {
  for (const [index, cidr] of network.serviceCidrs.entries()) {
    const bits = ADDRESS_BITS[getFamily(cidr)];
    const [shortest, longest] = [bits - MAX_SERVICE_BITS, bits - MIN_HOST_BITS];
    const prefix = getPrefixLength(cidr);
    if (prefix >= shortest && prefix <= longest) continue;
    yield {
      path: ["network", "serviceCidrs", index],
      message: `${cidr} is too ${prefix < shortest ? "large" : "small"} for a Service range`,
      fix: `Use a prefix from /${shortest} to /${longest}, such as ${withPrefix(cidr, prefix < shortest ? shortest : bits - 8)}.`,
    };
  }
}

function* checkNodeSubnets(spec: Spec): Iterable<Issue> {
  const { podCidrs, nodePrefix } = spec.network;
  if (nodePrefix.length > podCidrs.length) {
    const message = `there are ${nodePrefix.length} prefixes for ${podCidrs.length} pod range`;
    yield { path: NODE_PREFIX, message, fix: "Give one for each of podCidrs.", uses: [PODS] };
  }
  for (const [index, cidr] of podCidrs.entries()) {
    const prefix = nodePrefix[index] ?? 0;
    const prefixIssue = checkPrefix(cidr, prefix, spec.nodes.length);
    const issues = prefixIssue
      ? [{ path: [...NODE_PREFIX, index], ...prefixIssue }]
      : checkCapacity(spec, index, cidr, prefix);
    for (const issue of issues) yield { ...issue, uses: [PODS, NODE_PREFIX] };
  }
}

function countRequiredBits(count: number): number {
  return Math.ceil(Math.log2(count));
}

function checkPrefix(cidr: string, prefix: number, nodeCount: number): Pick<Issue, "message" | "fix"> | undefined {
  const longest = ADDRESS_BITS[getFamily(cidr)] - MIN_HOST_BITS;
  const rangePrefix = getPrefixLength(cidr);
  if (prefix > longest) {
    return { message: `/${prefix} leaves a node too few addresses of ${cidr}`, fix: `Use ${longest} or less.` };
  }
  if (prefix < rangePrefix) {
    return {
      message: `a node's /${prefix} is larger than the whole of ${cidr}`,
      fix: suggestCapacityFix(cidr, prefix, nodeCount),
    };
  }
  if (prefix - rangePrefix <= MAX_SUBNET_BITS) return undefined;
  return {
    message: `/${prefix} is ${prefix - rangePrefix} bits longer than ${cidr}, and Kubernetes allows ${MAX_SUBNET_BITS}`,
    fix: `Use the pod range ${withPrefix(cidr, prefix - MAX_SUBNET_BITS)}, or nodePrefix ${rangePrefix + MAX_SUBNET_BITS}.`,
  };
}

function suggestCapacityFix(cidr: string, prefix: number, nodeCount: number): string {
  const widerRangePrefix = prefix - countRequiredBits(nodeCount);
  const longerNodePrefix = getPrefixLength(cidr) + countRequiredBits(nodeCount);
  const options = [
    ...(widerRangePrefix >= 8 ? [`a /${widerRangePrefix} pod range`] : []),
    ...(longerNodePrefix <= ADDRESS_BITS[getFamily(cidr)] - MIN_HOST_BITS ? [`nodePrefix ${longerNodePrefix}`] : []),
  ];
  return `Use ${options.join(" or ") || "a larger pod range and a longer nodePrefix"}.`;
}

function* checkCapacity({ nodes, overrides }: Spec, cidrIndex: number, cidr: string, prefix: number): Iterable<Issue> {
  const count = countSubnets(cidr, prefix);
  if (count < nodes.length) {
    const message = `${cidr} holds a /${prefix} subnet for only ${count} of the ${nodes.length} nodes`;
    yield { path: [...PODS, cidrIndex], message, fix: suggestCapacityFix(cidr, prefix, nodes.length) };
  }
  for (const [nodeIndex, { index }] of nodes.entries()) {
    if (index === undefined || index < count) continue;
    const message = `${cidr} has no /${prefix} subnet at index ${index}`;
    yield { path: ["nodes", nodeIndex, "index"], message, fix: `Indexes start at 0; use ${count - 1} or less.` };
  }
  // The first and last address and the gateway address are not assigned to pods.
  const addressCount = 2 ** (ADDRESS_BITS[getFamily(cidr)] - prefix) - 3;
  const maxPods = Number(overrides.kubeletArgs["max-pods"] ?? overrides.kubelet.maxPods ?? KUBELET_MAX_PODS);
  for (const [nodeIndex, { name, overrides: own }] of nodes.entries()) {
    const ownMaxPods = Number(own?.kubeletArgs?.["max-pods"] ?? own?.kubelet?.maxPods);
    if (!(addressCount < ownMaxPods)) continue;
    yield {
      severity: "warning",
      path: ["nodes", nodeIndex, "overrides"],
      message: `a /${prefix} has addresses for ${addressCount} pods, but ${name} accepts ${ownMaxPods}`,
      fix: `Use a shorter network.nodePrefix, or set its maxPods to ${addressCount}.`,
    };
  }
  if (addressCount < maxPods) {
    yield {
      severity: "warning",
      path: [...NODE_PREFIX, cidrIndex],
      message: `a /${prefix} has addresses for ${addressCount} pods, but a node accepts ${maxPods}`,
      fix: `Use a shorter prefix, or set overrides.kubelet.maxPods to ${addressCount}.`,
    };
  }
}

export const rangeRules: Rule[] = [checkFamilies, checkServiceRangeSize, checkNodeSubnets];
