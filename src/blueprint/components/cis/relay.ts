import type { RelayConfig } from "../../../protocol/agent-config.ts";
import type { ClusterNode, Context, HostPart, NetworkTraits } from "../../types.ts";
import { getMasqueradeMark } from "../kube-proxy.ts";

export const RELAY_TABLE = "inet hawser_relay";

/** The relay's source address is in the node's subnet, so it needs a plugin that routes that subnet to the node. */
export function canRelay({ hostSource, addressing }: NetworkTraits): boolean {
  return hostSource !== "unknown" && !addressing;
}

export function buildRelayPart(
  { spec, network }: Context,
  node: ClusterNode,
): Pick<HostPart, "controllers" | "cleanupTargets"> {
  if (!canRelay(network)) return {};
  const relay: RelayConfig = {
    subnets: node.podCidrs,
    podCidrs: spec.network.podCidrs,
    proxyMark: getMasqueradeMark(spec),
    nodesAreAdmitted: network.hostSource === "node-address",
  };
  return { controllers: { relay }, cleanupTargets: { tables: [RELAY_TABLE] } };
}
