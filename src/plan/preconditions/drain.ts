import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { CHECK_LABEL } from "../../blueprint/objects.ts";
import type { Kube } from "../../kube/client.ts";
import { matchesSelector, toSelector } from "../../policy/selector.ts";
import type { Spec } from "../../spec/index.ts";
import { HawserError } from "../../util/errors.ts";

type DrainSettings = Spec["upgrade"]["drain"];

const getNamespacedName = ({ metadata }: V1Pod | V1PodDisruptionBudget): string =>
  `${metadata?.namespace}/${metadata?.name}`;
const getControllerKind = (pod: V1Pod): string | undefined =>
  pod.metadata?.ownerReferences?.find(({ controller }) => controller)?.kind;

/** Whether a drain evicts this pod while it is running. */
export const isEvicted = (pod: V1Pod): boolean =>
  !["Succeeded", "Failed"].includes(pod.status?.phase ?? "") &&
  !["DaemonSet", "Node"].includes(getControllerKind(pod) ?? "") &&
  pod.metadata?.labels?.[CHECK_LABEL] === undefined;

/** Finds, before anything changes, what would stop the drain of these nodes. */
export async function checkDrainability(kube: Kube, nodes: string[], settings: DrainSettings): Promise<HawserError[]> {
  if (nodes.length === 0) return [];
  const drained = new Set(nodes);
  const transform = ({ metadata, spec, status }: V1Pod): V1Pod[] => {
    if (!drained.has(spec?.nodeName ?? "")) return [];
    const { name, namespace, labels, ownerReferences } = metadata ?? {};
    const volumes = spec?.volumes?.filter(({ emptyDir }) => emptyDir);
    return [
      {
        metadata: { name, namespace, labels, ownerReferences },
        spec: { nodeName: spec?.nodeName, volumes, containers: [] },
        status: { phase: status?.phase },
      },
    ];
  };
  const [pods, budgets] = await Promise.all([
    kube.listing("/api/v1/pods", transform),
    kube.list<V1PodDisruptionBudget>("/apis/policy/v1/poddisruptionbudgets"),
  ]);
  return listDrainBlockers(pods.items.flat(), budgets, settings);
}

export function listDrainBlockers(
  pods: V1Pod[],
  budgets: V1PodDisruptionBudget[],
  settings: DrainSettings,
): HawserError[] {
  const evicted = pods.filter(isEvicted);
  const buildFailures = (names: string[], problem: string, fix: string): HawserError[] =>
    names.length > 0
      ? [new HawserError(`A drain would ${problem}: ${names.join(", ")}`, { fix: `Nothing was changed. ${fix}` })]
      : [];
  const describePods = (predicate: (pod: V1Pod) => unknown): string[] =>
    evicted.filter(predicate).map((pod) => `${getNamespacedName(pod)} on ${pod.spec?.nodeName}`);
  // The drain waits for a temporarily exhausted budget, as while a pod starts. These budgets never allow an eviction.
  const blocking = budgets.filter(({ metadata, spec, status }) => {
    const isSelected = (pod: V1Pod): boolean =>
      pod.metadata?.namespace === metadata?.namespace &&
      spec?.selector !== undefined &&
      matchesSelector(toSelector(spec.selector), pod.metadata?.labels ?? {});
    const { disruptionsAllowed, desiredHealthy = 0, expectedPods = 0 } = status ?? {};
    return disruptionsAllowed === 0 && desiredHealthy >= expectedPods && evicted.some(isSelected);
  });
  return [
    ...buildFailures(
      settings.deleteEmptyDirData ? [] : describePods((pod) => pod.spec?.volumes?.some(({ emptyDir }) => emptyDir)),
      "lose the emptyDir data of",
      "Move those pods, or set upgrade.drain.deleteEmptyDirData.",
    ),
    ...buildFailures(
      settings.evictUnmanaged ? [] : describePods((pod) => !getControllerKind(pod)),
      "permanently delete the pods that have no controller",
      "Delete those pods, or set upgrade.drain.evictUnmanaged.",
    ),
    ...buildFailures(
      blocking.map(getNamespacedName),
      "be blocked by disruption budgets that allow no eviction",
      "Relax those budgets, or add replicas.",
    ),
  ];
}
