import { parseSpec } from "../blueprint/validate.ts";
import { buildClusterInput } from "../spec/testing.ts";
import { getAddressAt, getSubnetAt } from "../util/address.ts";
import { getHostPaths, planFlowProbes } from "./flow-probes.ts";
import type { Deployed } from "./pods/deploy.ts";
import { planPodProbes } from "./pods/plan.ts";
import type { CheckedNode, Evidence, Probe, Result } from "./types.ts";

const spec = parseSpec(buildClusterInput({ network: { podCidrs: ["10.128.0.0/10"], serviceCidrs: ["10.96.0.0/16"] } }));

/** Evidence for `nodeCount` nodes, three of them control planes. A probe passes unless `isFailing` matches it. */
export function buildEvidence(nodeCount: number, isFailing: (probe: Probe) => boolean = () => false): Evidence {
  const nodes = Array.from(
    { length: nodeCount },
    (_, index): CheckedNode => ({
      name: index < 3 ? `cp-${index + 1}` : `w-${index - 2}`,
      controlPlane: index < 3,
      worker: index >= 3,
      addresses: [getAddressAt("198.18.0.0/15", index + 1)],
      podCidrs: [getSubnetAt("10.128.0.0/10", 24, index)],
    }),
  );
  const getPodAddress = (node: CheckedNode): string => getAddressAt(node.podCidrs[0] ?? "", 2);
  const buildTargets = (port: number): Deployed["dns"]["servers"] =>
    nodes.slice(0, 2).map((node) => ({ node: node.name, address: getPodAddress(node), port }));
  const deployed: Deployed = {
    namespace: "test",
    startSeconds: 1,
    pods: new Map(
      nodes.map((node, index) => [
        node.name,
        { index, state: { addresses: [getPodAddress(node)], clientAddresses: [] } },
      ]),
    ),
    services: { anywhere: { addresses: ["10.96.1.1"] }, local: { addresses: ["10.96.1.2"], nodePort: 30100 } },
    dns: { address: "10.96.0.10", apiAddress: "10.96.0.1", servers: buildTargets(53) },
    ingress: { className: "traefik", controllers: buildTargets(80) },
  };
  const paths = { ...getHostPaths(spec, nodes), packetBytes: 1500 };
  const { flows, network } = paths;
  const capabilities = { hosts: new Set(nodes.map(({ name }) => name)), apiServers: ["cp-1"] };
  const plans = [planFlowProbes(paths, nodes), planPodProbes(nodes, deployed, capabilities)];
  const results = plans
    .flatMap(({ probes }) => probes)
    .map(
      (probe): Result =>
        isFailing(probe) ? { ...probe, status: "failed", detail: "timed out" } : { ...probe, status: "passed" },
    );
  return { nodes, flows, network, results, skipped: plans.flatMap(({ skipped }) => skipped) };
}

/** What fails when a node drops the tunnel's packets. */
export const closedTunnel =
  (name: string) =>
  ({ kind, flow, from, to }: Probe): boolean => {
    if (kind === "flow" || kind === "mtu") return kind === "flow" && flow === "vxlan" && to === name;
    return from !== to && (from === name || to === name) && !["node-port", "deny"].includes(kind);
  };
