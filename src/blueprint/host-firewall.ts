import { memoize } from "es-toolkit";
import { ANYWHERE, type FilterLocation, type Flow, isIn, resolvePeers, usesVpcPodAddresses } from "../firewall/flow.ts";
import { removeNestedRanges } from "../firewall/ranges.ts";
import type { AllowlistEntry, HostPolicy, HostRule } from "../firewall/types.ts";
import { canHoldServiceAddresses, hasAddressPool } from "../spec/floating-addresses.ts";
import type { NodeSpec, Spec } from "../spec/index.ts";
import { listFlows } from "./compile.ts";
import { listPoolCidrs } from "./components/floating-addresses/objects.ts";
import { getPlugin } from "./plugins/index.ts";
import type { Facts } from "./types.ts";

/** The host firewalls of a whole cluster. */
export interface Firewalls {
  /** Undefined when the mode is `off`. */
  policyOf(node: NodeSpec): HostPolicy | undefined;
  /** Every node in cluster.yaml. */
  listed: AllowlistEntry[];
}

/** A node that has no facts, such as a Windows worker, uses its addresses from cluster.yaml. */
export function compileFirewalls(spec: Spec, hosts: Facts["hosts"]): Firewalls {
  const listed = spec.nodes.flatMap((node) =>
    (hosts[node.name]?.addresses ?? node.internalAddress).map((address) => ({
      address,
      controlPlane: isIn("control-planes", node),
    })),
  );
  const { mode, joinCidrs } = spec.firewall;
  if (mode === "off") return { policyOf: () => undefined, listed };

  const networks = removeNestedRanges(
    spec.nodes.flatMap(({ name, internalAddress }) => hosts[name]?.link.networks ?? internalAddress),
  );
  const location: FilterLocation = { kind: "host", networks };
  const rules = listFlows(spec).map((flow) => toHostRule(spec, flow, location));
  const controlPlanes = removeNestedRanges(
    listed.filter(({ controlPlane }) => controlPlane).map(({ address }) => address),
  );
  const pods = removeNestedRanges(resolvePeers(spec, ["pods"], location).cidrs);
  // In a VPC or with an external plugin, load balancers may send traffic directly to pods.
  const isRoutedTrafficFiltered = !usesVpcPodAddresses(spec) && !getPlugin(spec).traits(spec).external;
  const buildHostPolicy = (node: NodeSpec): HostPolicy => {
    const nodeRules = rules.filter(({ to }) => isIn(to, node));
    return {
      cluster: spec.name,
      mode,
      sshPort: node.ssh.port,
      rules: nodeRules,
      controlPlanes: nodeRules.some(({ groups }) => groups.includes("control-planes")) ? controlPlanes : [],
      pods,
      podRangesAreShared: usesVpcPodAddresses(spec),
      services: spec.network.serviceCidrs,
      ...(hasAddressPool(spec) && {
        loadBalancer: { ranges: listPoolCidrs(spec), isCandidate: canHoldServiceAddresses(spec, node) },
      }),
      routedSources: isRoutedTrafficFiltered
        ? removeNestedRanges([...pods, ...joinCidrs, ...listTrustedRanges(nodeRules)])
        : undefined,
      networks,
      joinCidrs,
    };
  };
  const getCacheKey = (node: NodeSpec): string =>
    `${node.roles} ${node.ssh.port} ${canHoldServiceAddresses(spec, node)}`;
  return { policyOf: memoize(buildHostPolicy, { getCacheKey }), listed };
}

function listTrustedRanges(rules: HostRule[]): string[] {
  return rules.flatMap(({ protocol, cidrs }) => (protocol === "all" ? cidrs : []));
}

function toHostRule(spec: Spec, flow: Flow, location: FilterLocation): HostRule {
  const { name, protocol, fromPort, toPort, to } = flow;
  const { groups, cidrs } = resolvePeers(spec, flow.from, location);
  const isPublic = ANYWHERE.every((range) => cidrs.includes(range));
  return {
    // Sanitized, since `name` becomes a ruleset comment and may come from cluster.yaml.
    name: name.replace(/[^\w.-]/g, "-").slice(0, 64),
    protocol,
    fromPort,
    toPort,
    to,
    groups: isPublic ? [] : groups,
    cidrs: removeNestedRanges(cidrs),
    guarded: !flow.additional && !isPublic && isSingleService(flow),
  };
}

/** Guarding all of TCP, ICMP or VRRP would block traffic unrelated to the cluster. */
function isSingleService({ protocol, fromPort }: Flow): boolean {
  if (protocol === "tcp" || protocol === "udp") return fromPort !== undefined;
  return typeof protocol === "number" && ![1, 6, 17, 58, 112].includes(protocol);
}
