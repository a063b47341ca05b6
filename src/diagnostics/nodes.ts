/** Builds `CheckedNode` values from the spec or from live Nodes. */
import type { V1Node } from "@kubernetes/client-node";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { toNodeInfo } from "../blueprint/node-info.ts";
import { getNotReadyReason } from "../kube/nodes.ts";
import type { NodeSpec } from "../spec/index.ts";
import type { HostFacts } from "../state/host-facts.ts";
import { isAddress, isCidr } from "../util/address.ts";
import { PRESSURE_FIXES } from "./health/pressure.ts";
import type { CheckedNode } from "./types.ts";

export const isUnprovisioned = (state: HostState | undefined): boolean =>
  Boolean(state && !state.record?.cluster && !state.kubernetesMarkerPath);

export const runsLinux = ({ metadata }: V1Node): boolean =>
  (metadata?.labels?.["kubernetes.io/os"] ?? "linux") === "linux";

export function liveNodeToCheckedNode(node: V1Node): CheckedNode {
  const { name, controlPlane, addresses, podCidrs } = toNodeInfo(node);
  const isStatusUnknown = node.status?.conditions?.find(({ type }) => type === "Ready")?.status !== "False";
  const reason = getNotReadyReason(node);
  return {
    name,
    controlPlane,
    worker: !controlPlane,
    addresses: addresses.filter(isAddress),
    podCidrs: podCidrs.filter(isCidr),
    pressures: node.status?.conditions?.flatMap(({ type, status }) =>
      status === "True" && type in PRESSURE_FIXES ? [type] : [],
    ),
    ...(reason && {
      pods: {
        failureKind: isStatusUnknown ? "timeout" : "other",
        reason: `the node is not Ready: ${reason}`,
        isNotReady: true,
      },
    }),
  };
}

export function specToCheckedNode({ name, roles }: NodeSpec, facts?: HostFacts, podCidrs: string[] = []): CheckedNode {
  const [controlPlane, worker] = [roles.includes("control-plane"), roles.includes("worker")];
  return { name, controlPlane, worker, addresses: facts?.addresses ?? [], podCidrs, link: facts?.link };
}
