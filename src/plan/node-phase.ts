import type { V1Node } from "@kubernetes/client-node";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { hasReported } from "../kube/nodes.ts";
import { UNITS } from "../protocol/paths.ts";

export type NodePhase =
  /** Hawser has put nothing on the host. */
  | "unprovisioned"
  /** It has binaries and images, and belongs to no cluster. */
  | "staged"
  /** It has the cluster's identity, and its kubelet has not been started. */
  | "joining"
  /** It was joined by hand. */
  | "unmanaged"
  | "managed"
  /** A run took it out of service, and did not put it back. */
  | "updating"
  | "unreachable";

export interface NodeObservation {
  /** Absent if the host did not respond. */
  state?: HostState;
  live?: V1Node;
}

/** The record is not sufficient: a manually joined node has none, and may run pods and an etcd voter. */
export function getNodePhase({ state, live }: NodeObservation): NodePhase {
  if (!state) return "unreachable";
  const { record, activeUnits, caFingerprint, controlPlane } = state;
  if (record?.interrupted) return "updating";
  if (record?.units.includes(UNITS.kubelet)) return "managed";
  // A packaged kubelet also runs on a host that has never joined.
  const runsKubelet = activeUnits.includes(UNITS.kubelet) && (!live || hasReported(live));
  if (caFingerprint && (runsKubelet || controlPlane.etcdListens)) return "unmanaged";
  if (record?.cluster) return "joining";
  return record ? "staged" : "unprovisioned";
}

export const isNew = (node: NodeObservation): boolean =>
  ["unprovisioned", "staged", "joining"].includes(getNodePhase(node));
export const isInterrupted = (node: NodeObservation): boolean => getNodePhase(node) === "updating";
export const isUnmanaged = (node: NodeObservation): boolean => getNodePhase(node) === "unmanaged";
