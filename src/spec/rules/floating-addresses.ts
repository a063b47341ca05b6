import {
  formatAddress,
  getFamily,
  isAddress,
  isUnicast,
  parseAddressRange,
  parseCidr,
  rangeContains,
  rangesOverlap,
  splitHostPort,
} from "../../util/address.ts";
import { canHoldServiceAddresses, hasAddressPool, listFloatingEntries } from "../floating-addresses.ts";
import { formatPath, type Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { listAddressFields } from "./nodes.ts";
import type { Rule } from "./rule.ts";

const POOL = ["loadBalancer", "addresses"];
const SELECTOR = ["loadBalancer", "nodeSelector"];
const MAX_CANDIDATE_COUNT = 32;

function* checkEntries(spec: Spec): Iterable<Issue> {
  const entries = listFloatingEntries(spec);
  const { podCidrs, serviceCidrs } = spec.network;
  const fix = "Use addresses on the nodes' link that no machine and no DHCP server has.";
  for (const [index, { text, range, path, isVirtualIp }] of entries.entries()) {
    const { family } = range;
    const earlier = entries.slice(0, index).find((other) => rangesOverlap(range, other.range));
    const clusterRange = [...podCidrs, ...serviceCidrs].find((cidr) => rangesOverlap(range, parseCidr(cidr)));
    const ownerIndex = spec.nodes.findIndex(({ address, internalAddress }) =>
      [address, ...internalAddress].some((own) => isAddress(own) && rangeContains(range, own)),
    );
    if (spec.aws) {
      yield {
        path,
        message: "an address cannot float on AWS, where a VPC ignores ARP announcements",
        fix: isVirtualIp
          ? "Put a Network Load Balancer in front of the control planes, and name it in kubernetes.endpoint."
          : "Remove it, and install the AWS Load Balancer Controller as an add-on.",
      };
    } else if (![range.first, range.last].every((value) => isUnicast(formatAddress(family, value)))) {
      yield { path, message: `${text} is not unicast`, fix };
    } else if (!podCidrs.map(getFamily).includes(family)) {
      yield {
        path,
        message: `${text} is IPv${family}, but the cluster has no IPv${family} range`,
        fix: "Use a family of network.podCidrs.",
        uses: [["network", "podCidrs"]],
      };
    } else if (earlier) {
      yield { path, message: `${text} overlaps ${formatPath(earlier.path)}`, fix: "List each address once." };
    } else if (clusterRange) {
      yield { path, message: `${text} overlaps the cluster's range ${clusterRange}`, fix, uses: [["network"]] };
    } else if (ownerIndex >= 0) {
      const message = `${text} includes the address of ${spec.nodes[ownerIndex]?.name}`;
      yield { path, message, fix, uses: listAddressFields(ownerIndex) };
    }
  }
}

/** The agent needs the API before it takes an address, so nodes cannot reach the API through one. */
function* checkEndpoint(spec: Spec): Iterable<Issue> {
  const { endpoint, virtualIp } = spec.kubernetes;
  if (!endpoint) return;
  const { host } = splitHostPort(endpoint);
  const path = ["kubernetes", "endpoint"];
  const fix = "Leave endpoint out: each node then balances locally. Put a DNS name for virtualIp in kubernetes.sans.";
  if (isAddress(host) && listFloatingEntries(spec).some(({ range }) => rangeContains(range, host))) {
    yield {
      path,
      message: `${host} is a floating address, which comes up only after the nodes have reached the API`,
      fix,
    };
  } else if (virtualIp && !isAddress(host)) {
    yield { severity: "warning", path, message: `the cluster cannot start if ${host} resolves to ${virtualIp}`, fix };
  }
}

function* checkCandidates(spec: Spec): Iterable<Issue> {
  if (!hasAddressPool(spec)) return;
  const count = spec.nodes.filter((node) => canHoldServiceAddresses(spec, node)).length;
  const uses = spec.nodes.map((_, index) => ["nodes", index, "labels"]);
  if (count === 0) {
    const fix = "Add them to `labels` of at least one node in this file.";
    yield { path: SELECTOR, message: "no Linux node has these labels", fix, uses };
  } else if (count > MAX_CANDIDATE_COUNT) {
    yield {
      severity: "warning",
      path: POOL,
      message: `${count} nodes can hold these addresses, and each receives 3 packets a second for each one in use`,
      fix: `Select ${MAX_CANDIDATE_COUNT} nodes or fewer with loadBalancer.nodeSelector.`,
      uses: [SELECTOR, ...uses],
    };
  }
}

function* checkStrictArp(spec: Spec): Iterable<Issue> {
  const { strictARP } = Object(spec.overrides.kubeProxy.ipvs);
  if (!hasAddressPool(spec) || spec.network.kubeProxy !== "ipvs" || strictARP !== false) return;
  yield {
    path: ["overrides", "kubeProxy", "ipvs", "strictARP"],
    message: "without it, every node responds to ARP for every address of loadBalancer.addresses",
    fix: "Remove it; Hawser turns it on.",
  };
}

function* checkIngressAddresses({ ingress, loadBalancer }: Spec): Iterable<Issue> {
  const ranges = loadBalancer.addresses.map(parseAddressRange);
  for (const [index, address] of ingress.addresses.entries()) {
    const path = ["ingress", "addresses", index];
    if (ingress.serviceType !== "LoadBalancer") {
      const message = `a Service of type ${ingress.serviceType} takes no address`;
      yield { path, message, fix: "Set ingress.serviceType to LoadBalancer.", uses: [["ingress", "serviceType"]] };
    } else if (!ranges.some((range) => rangeContains(range, address))) {
      yield { path, message: `${address} is not in loadBalancer.addresses`, fix: "Add it there.", uses: [POOL] };
    } else if (ingress.addresses.map(getFamily).indexOf(getFamily(address)) < index) {
      yield {
        path,
        message: `${address} is a second IPv${getFamily(address)} address`,
        fix: "Give one of each family.",
      };
    }
  }
}

export const floatingAddressRules: Rule[] = [
  checkEntries,
  checkEndpoint,
  checkCandidates,
  checkStrictArp,
  checkIngressAddresses,
];
