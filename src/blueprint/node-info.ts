import type { V1Node } from "@kubernetes/client-node";
import type { NodeInfo } from "../protocol/agent-config.ts";
import { CONTROL_PLANE_ROLE } from "./objects.ts";
import type { ClusterNode } from "./types.ts";

/** The Node annotation that stores the addresses that `up` discovered. */
export const DECLARED_ADDRESSES = "hawser.io/addresses";

/** The Node annotation in which a node publishes its WireGuard public key. */
export const WIREGUARD_KEY = "hawser.io/wireguard-key";

export function blueprintNodeToInfo({ name, controlPlane, facts, podCidrs }: ClusterNode): NodeInfo {
  return { name, controlPlane, declared: true, addresses: facts.addresses, podCidrs };
}

export function toNodeInfo({ metadata, spec, status }: V1Node): NodeInfo {
  const declared = metadata?.annotations?.[DECLARED_ADDRESSES];
  const reported = status?.addresses?.filter(({ type }) => type === "InternalIP").map(({ address }) => address);
  return {
    name: metadata?.name ?? "",
    controlPlane: metadata?.labels?.[CONTROL_PLANE_ROLE] !== undefined,
    declared: declared !== undefined,
    addresses: declared?.split(",") ?? reported ?? [],
    podCidrs: spec?.podCIDRs ?? [],
    wireguardKey: metadata?.annotations?.[WIREGUARD_KEY],
  };
}
