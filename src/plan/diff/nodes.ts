import { isDeepStrictEqual } from "node:util";
import type { V1Node, V1Taint } from "@kubernetes/client-node";
import type { Machine } from "../../agent/rpc/handlers/machine.ts";
import { CRI_ENDPOINT } from "../../blueprint/components/kubelet.ts";
import { DECLARED_ADDRESSES } from "../../blueprint/node-info.ts";
import { CONTROL_PLANE_ROLE } from "../../blueprint/objects.ts";
import type { ClusterNode, WindowsNode } from "../../blueprint/types.ts";
import { parseTaint, type Spec } from "../../spec/index.ts";

/** Lists the managed labels and taints, so that those deleted from the spec are removed and unmanaged ones are not. */
const OWNED_ANNOTATION = "hawser.io/owned";
const UNINITIALIZED: V1Taint = {
  key: "node.cloudprovider.kubernetes.io/uninitialized",
  value: "true",
  effect: "NoSchedule",
};

export type AnyNode = ClusterNode | WindowsNode;

/** The parts of a Node that Hawser writes. */
export interface NodeSettings {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  taints: V1Taint[];
  podCIDRs: string[];
  providerID?: string;
}

const getTaintKey = ({ key, effect }: V1Taint): string => `${key}:${effect}`;

export function getNodeSettings(live: V1Node | undefined): NodeSettings {
  const { labels = {}, annotations = {} } = live?.metadata ?? {};
  const { taints = [], podCIDRs = [], providerID } = live?.spec ?? {};
  return { labels, annotations, taints, podCIDRs, ...(providerID && { providerID }) };
}

/** The spec's settings merged into those of `live`, or of a new Node. */
export function buildDesiredSettings(spec: Spec, node: AnyNode, live: V1Node | undefined): NodeSettings {
  const isWorker = node.roles.includes("worker");
  const labels = {
    ...(node.controlPlane && { [CONTROL_PLANE_ROLE]: "" }),
    [isWorker ? "node-role.kubernetes.io/worker" : "node.kubernetes.io/exclude-from-external-load-balancers"]: "",
    ...node.labels,
  };
  const declared = node.taints
    .map(parseTaint)
    .map(({ key, value, effect }) => ({ key, ...(value && { value }), effect }));
  const taints: V1Taint[] = [...(isWorker ? [] : [{ key: CONTROL_PLANE_ROLE, effect: "NoSchedule" }]), ...declared];
  const desiredTaints = new Map(taints.map((taint) => [getTaintKey(taint), taint]));
  const before = live ? getNodeSettings(live) : buildInitialSettings(spec, node);
  const owned = new Set(before.annotations[OWNED_ANNOTATION]?.split(" "));
  const providerID = before.providerID ?? node.providerId;
  const retainedTaints = before.taints.flatMap((taint) => {
    const desiredTaint = desiredTaints.get(getTaintKey(taint));
    if (!desiredTaint) return owned.has(getTaintKey(taint)) ? [] : [taint];
    return [desiredTaint.value === taint.value ? taint : desiredTaint];
  });
  return {
    labels: { ...Object.fromEntries(Object.entries(before.labels).filter(([key]) => !owned.has(key))), ...labels },
    annotations: {
      ...before.annotations,
      [DECLARED_ADDRESSES]: node.facts.addresses.join(","),
      [OWNED_ANNOTATION]: [...Object.keys(labels), ...desiredTaints.keys()].sort().join(" "),
    },
    taints: [
      ...retainedTaints,
      ...[...desiredTaints.values()].filter(
        (taint) => !retainedTaints.some((other) => getTaintKey(other) === getTaintKey(taint)),
      ),
    ],
    podCIDRs: node.podCidrs,
    ...(providerID && { providerID }),
  };
}

/** The settings that the kubelet and kubeadm would set on a Node that they registered. */
function buildInitialSettings(spec: Spec, { name, os, facts }: AnyNode): NodeSettings {
  return {
    labels: { "kubernetes.io/hostname": name, "kubernetes.io/os": os, "kubernetes.io/arch": facts.arch },
    annotations: {
      "volumes.kubernetes.io/controller-managed-attach-detach": "true",
      ...(os === "linux" && { "kubeadm.alpha.kubernetes.io/cri-socket": CRI_ENDPOINT }),
    },
    taints: spec.kubernetes.cloudProvider === "external" ? [UNINITIALIZED] : [],
    podCIDRs: [],
  };
}

export function hasNodeDiff(spec: Spec, node: AnyNode, live: V1Node | undefined): boolean {
  return !live || !isDeepStrictEqual(getNodeSettings(live), buildDesiredSettings(spec, node, live));
}

/** A merge patch that applies only if the resourceVersion of `live` is still current. */
export function buildNodePatch(spec: Spec, node: AnyNode, live: V1Node | undefined): object {
  const { labels, annotations, taints, podCIDRs, providerID } = buildDesiredSettings(spec, node, live);
  const labelDeletions = Object.fromEntries(Object.keys(getNodeSettings(live).labels).map((key) => [key, null]));
  return {
    metadata: {
      name: node.name,
      resourceVersion: live?.metadata?.resourceVersion,
      labels: { ...labelDeletions, ...labels },
      annotations,
    },
    spec: { taints, podCIDR: podCIDRs[0], podCIDRs, providerID },
  };
}

/** A Node to create. Its status applies until the kubelet first reports. */
export function buildNodeObject(spec: Spec, node: AnyNode, machine: Machine | undefined): object {
  const status = {
    // A kubelet whose Node has no capacity rejects its static pods, and never retries them.
    capacity: machine && { cpu: String(machine.cpus), memory: String(machine.memoryBytes), pods: "110" },
    // A starting kubelet reports at once only if it finds this condition; without it, it waits for ten seconds.
    conditions: [{ type: "Ready", status: "False", reason: "Registered", message: "its kubelet has not reported" }],
  };
  return { ...buildNodePatch(spec, node, undefined), status: { ...status, allocatable: status.capacity } };
}
