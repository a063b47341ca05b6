/** Builds the public description of a run. Pure. */

import { uniqBy } from "es-toolkit";
import { isForJoinedNodes } from "../blueprint/components/joined-nodes.ts";
import { getObjectKey } from "../blueprint/objects.ts";
import { getNotReadyReason, getObjectName } from "../kube/nodes.ts";
import type { PlanContext } from "../plan/context.ts";
import { listChanges } from "../plan/diff/effects.ts";
import { isNew } from "../plan/node-phase.ts";
import { getEtcdAlarm } from "../plan/preconditions/etcd.ts";
import { listAccessLossNotes, listWeakeningNotes } from "../plan/preconditions/omissions.ts";
import { listVersionNotes } from "../plan/preconditions/versions.ts";
import { changesControlPlane, OUTSIDE_LIMIT, type Skipped } from "../plan/schedule.ts";
import { hasUnfinishedStage, listStageNotes } from "../plan/staged-changes.ts";
import { listWindowsNotes } from "../plan/windows-notes.ts";
import type { Spec } from "../spec/index.ts";
import type { Change } from "../util/change.ts";
import { listDeferredNodes } from "./steps/nodes.ts";
import { WORKLOADS } from "./steps/objects.ts";
import { canFinishStages } from "./steps/record.ts";
import type { Step } from "./steps/step.ts";
import { describeRolloutLag, type Workload } from "./steps/workloads.ts";

export interface Plan {
  changes: Change[];
  /** Nodes that this run does not change. A later `up` reconciles them. */
  skipped: Skipped[];
  notes: string[];
  /** The listed nodes that are in the cluster and not Ready, before any change. */
  notReady: string[];
  /** Whether a change has an impact, other than on a node that was named for removal or replacement. */
  disruptive: boolean;
}

/** Called before anything changes. Throw to stop the run. */
export type Approve = (plan: Plan) => void | Promise<void>;

export function createPlan(parts: Partial<Plan> = {}): Plan {
  return { changes: [], skipped: [], notes: [], notReady: [], disruptive: false, ...parts };
}

export function describePlan(context: PlanContext, steps: Step[], writtenSpec: Spec): Plan {
  const { spec, blueprint, schedule, observed, nodeStates, requests } = context;
  const knownNodes = new Set([
    ...spec.nodes.map(({ name }) => name),
    ...(requests.remove ?? []),
    ...(observed.applied?.lost ?? []),
  ]);
  const unmanaged = observed.cluster?.nodes.map(getObjectName).filter((name) => !knownNodes.has(name)) ?? [];
  const needsDaemonSets = !spec.kubernetes.endpoint || spec.network.plugin === "mesh";
  const joinAdvice =
    needsDaemonSets && !blueprint.objects.some(isForJoinedNodes)
      ? " Until then it has a pod network only if firewall.joinCidrs holds its address."
      : "";
  const controlPlaneCount = nodeStates.filter((nodeState) => nodeState.node.controlPlane && !isNew(nodeState)).length;
  const hasApiOutage = controlPlaneCount < 3 && schedule.rolling.some(changesControlPlane) && !requests.stageOnly;
  const unhealthy = nodeStates.flatMap((nodeState) => {
    const reason = nodeState.live && !isNew(nodeState) && getNotReadyReason(nodeState.live);
    return reason ? { name: nodeState.node.name, reason } : [];
  });
  const etcdAlarm = getEtcdAlarm(observed);
  const changes = listChanges(steps);
  const requestedNodes = [...(requests.remove ?? []), ...(requests.replace ?? []), ...(observed.applied?.lost ?? [])];
  return {
    changes,
    notReady: unhealthy.map(({ name }) => name),
    skipped: uniqBy(
      [...schedule.skipped, ...listDeferredNodes(context).map((node) => ({ node, reason: OUTSIDE_LIMIT }))],
      ({ node }) => node,
    ),
    notes: [
      ...unhealthy.map(({ name, reason }) => `${name} is not Ready: ${reason}`),
      ...(etcdAlarm ? [`etcd has the alarm ${etcdAlarm}, and rejects writes until \`etcdctl alarm disarm\`.`] : []),
      ...listRolloutNotes(context),
      ...context.charts.flatMap(({ notes }) => notes),
      ...blueprint.notes,
      ...(!observed.applied && writtenSpec.metricsServer.enabled && !spec.metricsServer.enabled
        ? ["The bundle has no metrics-server image, so the cluster is created without it, and `kubectl top` will fail."]
        : []),
      ...listStageNotes(context.stagedChanges),
      ...(hasUnfinishedStage(context.stagedChanges) && !canFinishStages(context)
        ? ["The next stage waits for an `up` in which every node takes part."]
        : []),
      ...listWeakeningNotes(spec, observed.applied?.spec),
      ...listAccessLossNotes(spec, observed.applied?.spec),
      ...listVersionNotes(writtenSpec, spec, observed.states),
      ...(hasApiOutage
        ? [
            `With ${controlPlaneCount} control plane${controlPlaneCount === 1 ? "" : "s"}, the API will be down while one restarts. Pods keep running.`,
          ]
        : []),
      ...unmanaged.map(
        (name) => `${name} was joined by hand, and is left alone. List it in the file to have it adopted.${joinAdvice}`,
      ),
      ...Object.entries(observed.cluster?.unreadable ?? {}).map(
        ([key, reason]) => `${key} is left unchanged: ${reason}`,
      ),
      ...listWindowsNotes(context),
      ...(blueprint.network.external && nodeStates.some(isNew)
        ? ["New nodes stay NotReady until your own network plugin runs on them, and `up` does not wait for it."]
        : []),
      ...schedule.deferred.map((name) => `${name} also differs, and is planned once the API is available.`),
    ],
    disruptive: changes.some(({ impact, node }) => impact !== "none" && !requestedNodes.includes(node ?? "")),
  };
}

function listRolloutNotes({ observed, charts }: PlanContext): string[] {
  const objects = [...Object.values(observed.cluster?.objects ?? {}), ...charts.flatMap(({ live }) => live)];
  return uniqBy(objects, getObjectKey).flatMap((object) => {
    const lag = WORKLOADS.includes(object.kind) && describeRolloutLag(object as Workload);
    return lag ? `${getObjectKey(object)} is not rolled out: ${lag}.` : [];
  });
}
