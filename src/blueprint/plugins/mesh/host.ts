import type { MeshConfig } from "../../../protocol/agent-config.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { toJson } from "../../../util/formats.ts";
import { mergeHostParts } from "../../merge.ts";
import type { HostPart } from "../../types.ts";
import { getBackend } from "./backends.ts";
import { MESH, type MeshContext, type MeshNode } from "./names.ts";
import { getLeaseRange, POLICY_STEP, withPolicy } from "./policy.ts";

const NETWORK = "hawser";

export const usesKubeRouter = ({ network }: MeshContext["spec"]): boolean =>
  network.mesh?.policyEngine === "kube-router";

/** Builds the mesh's `HostPart`. On a manually joined node, the agent computes it. */
export function buildMeshPart(context: MeshContext, node: MeshNode): HostPart {
  const { spec } = context;
  const { backend, part } = getBackend(spec.network).host(context, node);
  const config: MeshConfig = {
    backend,
    mtu: context.podMtu,
    interface: node.facts.link.name,
    address: node.primaryAddress,
    subnets: node.podCidrs,
    podCidrs: spec.network.podCidrs,
    serviceCidrs: spec.network.serviceCidrs,
    masquerade: spec.network.masquerade,
  };
  const content = toJson(buildConflist(config, usesKubeRouter(spec) ? [] : [POLICY_STEP]));
  const bridge: HostPart = {
    files: [{ path: `${PATHS.cniConfig}/10-${NETWORK}.conflist`, content, mode: 0o600, startsPods: true }],
    controllers: { mesh: config },
    cleanupTargets: { links: [MESH.bridge], tables: [MESH.table] },
  };
  const merged = mergeHostParts(bridge, part);
  return usesKubeRouter(spec)
    ? merged
    : withPolicy(merged, spec, node, backend.type === "vxlan" ? backend.port : undefined);
}

function buildConflist({ mtu, subnets }: MeshConfig, policySteps: unknown[]): unknown {
  // Leases are kept in /run: no pod outlives a reboot, and so none of its addresses should.
  const ipam = {
    type: "host-local",
    dataDir: `${PATHS.run}/ipam`,
    ranges: subnets.map((subnet) => [getLeaseRange(subnet)]),
  };
  return {
    cniVersion: "1.0.0",
    name: NETWORK,
    plugins: [
      { type: "bridge", bridge: MESH.bridge, isDefaultGateway: true, hairpinMode: true, mtu, ipam },
      ...policySteps,
      { type: "portmap", capabilities: { portMappings: true } },
    ],
  };
}
