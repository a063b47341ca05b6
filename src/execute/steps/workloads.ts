/** Waits for workloads to roll out, and rolls back Hawser's built-in workloads that do not. */

import type { V1DaemonSetStatus, V1DeploymentStatus, V1Pod } from "@kubernetes/client-node";
import { partition } from "es-toolkit";
import { getObjectKey } from "../../blueprint/objects.ts";
import { withQuery } from "../../kube/client.ts";
import { getObjectName } from "../../kube/nodes.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { formatLogExcerpt } from "../../util/log-excerpt.ts";
import { type WaitOptions, waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { discardWorkloadCheckpoint } from "./workload-checkpoint.ts";

const CRASH_LOOP_RESTART_COUNT = 2;
const MAX_LISTED_PODS = 5;

export interface Workload extends KubeObject {
  metadata: KubeObject["metadata"] & { generation?: number };
  spec?: { replicas?: number; selector?: { matchLabels?: Record<string, string> } };
  status?: Partial<V1DaemonSetStatus & V1DeploymentStatus>;
}

/** The nodes whose pods a rollout does not wait for. */
export interface Exemptions {
  absentNodes: string[];
  /** One unschedulable pod is tolerated for each cordoned node. */
  cordonedCount: number;
}

function countPods({ kind, spec, status = {} }: Workload): Record<"desired" | "updated" | "available", number> {
  const [desired = 0, updated = 0, available = 0] =
    kind === "DaemonSet"
      ? [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
      : [spec?.replicas, status.updatedReplicas, status.availableReplicas];
  return { desired, updated, available };
}

/** Why a workload is not rolled out, or undefined when it is. */
export function describeRolloutLag(workload: Workload): string | undefined {
  if (!isObserved(workload)) return "its controller has not observed the current generation";
  const { desired, updated, available } = countPods(workload);
  const ready = Math.min(updated, available);
  return ready >= desired ? undefined : `${ready} of ${desired} pods are ready`;
}

const isObserved = ({ metadata, status }: Workload): boolean =>
  (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);

/** Pods on absent nodes count against `maxUnavailable`, so a rolling update may stall until those nodes return. */
export function waitsOnlyForAbsentNodes(workload: Workload, pods: V1Pod[], exemptions: Exemptions): boolean {
  const { absentNodes, cordonedCount } = exemptions;
  const isDaemonSet = workload.kind === "DaemonSet";
  const exemptCount = absentNodes.length + (isDaemonSet ? 0 : cordonedCount);
  const [blocked, present] = partition(pods, ({ spec }) => !spec?.nodeName || absentNodes.includes(spec.nodeName));
  const isReady = ({ metadata, status }: V1Pod): boolean =>
    !metadata?.deletionTimestamp &&
    Boolean(status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True"));
  const { desired, updated } = countPods(workload);
  return (
    isObserved(workload) &&
    exemptCount > 0 &&
    blocked.length > 0 &&
    (isDaemonSet || updated > 0) &&
    present.every(isReady) &&
    present.length >= Math.max(1, desired - exemptCount)
  );
}

function listPods({ kube }: Run, { metadata, spec }: Workload): Promise<V1Pod[]> {
  const labelSelector = Object.entries(spec?.selector?.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
  return kube.list<V1Pod>(withQuery(`/api/v1/namespaces/${metadata.namespace}/pods`, { labelSelector }));
}

async function awaitWorkload(
  run: Run,
  object: KubeObject,
  exemptions: Exemptions,
  options: WaitOptions,
): Promise<void> {
  let live: Workload | undefined;
  await waitFor(getObjectKey(object), options, async () => {
    live = await run.kube.read(object);
    const lag = live && describeRolloutLag(live);
    if (!live || !lag) return;
    const hasExemptions = exemptions.absentNodes.length + exemptions.cordonedCount > 0;
    if (!hasExemptions || !waitsOnlyForAbsentNodes(live, await listPods(run, live), exemptions)) throw new Error(lag);
  }).catch(async (error) => {
    if (!run.signal.aborted && live) error.message += describePendingPods(await listPods(run, live));
    throw error;
  });
}

function describePendingPods(pods: V1Pod[]): string {
  const reasons = pods.flatMap((pod) => {
    const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
    const reason =
      waiting?.message ??
      waiting?.reason ??
      pod.status?.conditions?.find(({ status, message }) => status === "False" && message)?.message;
    return reason ? [`\n    ${getObjectName(pod)} on ${pod.spec?.nodeName ?? "no node"}: ${reason}`] : [];
  });
  return reasons.slice(0, MAX_LISTED_PODS).join("");
}

/** Counts restarts from its first call, and only on `nodeNames`: on a new node, pods may fail until it has a network. */
function createCrashLoopFinder(run: Run, workload: Workload, nodeNames: Set<string>): WaitOptions["findFault"] {
  const initialCounts = new Map<string, number>();
  return async () => {
    for (const { metadata, spec, status } of await listPods(run, workload)) {
      if (!nodeNames.has(spec?.nodeName ?? "")) continue;
      const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
      for (const { name, restartCount, state } of containers) {
        const initialCount = initialCounts.getOrInsert(`${metadata?.uid}/${name}`, restartCount);
        if (state?.running || restartCount - initialCount < CRASH_LOOP_RESTART_COUNT) continue;
        const logPath = `/api/v1/namespaces/${metadata?.namespace}/pods/${metadata?.name}/log`;
        const log = await run.kube
          .get(withQuery(logPath, { container: name, tailLines: "1000" }))
          .catch(getErrorMessage);
        const excerpt = formatLogExcerpt(String(log).trimEnd().split("\n"));
        return `${metadata?.name} on ${spec?.nodeName} is crash-looping:${excerpt}`;
      }
    }
    return undefined;
  };
}

export interface Rollout {
  workload: KubeObject;
  previousVersions: KubeObject[];
  exemptions: Exemptions;
  /** The nodes that were in service before this run. */
  establishedNodes: Set<string>;
}

/** A rolling update stalls at its first pods that are not Ready, so the rollback replaces only those. */
export async function awaitRollout(run: Run, rollout: Rollout, options: WaitOptions): Promise<void> {
  const { workload, previousVersions, exemptions, establishedNodes } = rollout;
  if (previousVersions.length === 0) return awaitWorkload(run, workload, exemptions, options);
  const findFault = createCrashLoopFinder(run, workload as Workload, establishedNodes);
  try {
    await awaitWorkload(run, workload, exemptions, { ...options, findFault });
  } catch (error) {
    run.signal.throwIfAborted();
    for (const object of previousVersions) await run.kube.apply(object);
    const outcome = await awaitWorkload(run, workload, exemptions, options).then(
      async () => {
        await discardWorkloadCheckpoint(run, workload);
        return "is rolled back, and is healthy. Correct the cluster file, then run again.";
      },
      (failure) => `is not healthy after its rollback either: ${getErrorMessage(failure)}`,
    );
    throw new HawserError(getErrorMessage(error), { fix: `${getObjectKey(workload)} ${outcome}`, cause: error });
  }
  await discardWorkloadCheckpoint(run, workload);
}
