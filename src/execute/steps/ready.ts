import type { V1Node, V1PodSpec } from "@kubernetes/client-node";
import { partition } from "es-toolkit";
import { isForJoinedNodes } from "../../blueprint/components/joined-nodes.ts";
import { isOfAddon } from "../../blueprint/release-objects.ts";
import { getNotReadyReason, getObjectName, hasReported, trimNode } from "../../kube/nodes.ts";
import type { PlanContext } from "../../plan/context.ts";
import { isNew } from "../../plan/node-phase.ts";
import { isWithinLimit } from "../../plan/schedule.ts";
import type { ComponentName } from "../../protocol/rpc.ts";
import { combineErrors } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { listChangedObjects } from "./charts.ts";
import { selectFirstApiServer } from "./enroll.ts";
import { awaitExtensions, isAwaited } from "./extensions.ts";
import { WORKLOADS } from "./objects.ts";
import { hasDeferredControlPlane } from "./record.ts";
import { awaitServingCertificates } from "./serving.ts";
import { type Step, type StepName, stepsIf } from "./step.ts";
import { listPreviousVersions, readWorkloadCheckpoint, saveWorkloadCheckpoint } from "./workload-checkpoint.ts";
import { awaitRollout } from "./workloads.ts";

/**
 * A new cluster's workers start once etcd is up. They then overlap only the API server's startup, and delay nothing.
 */
export function planEtcdWait(context: PlanContext): Step[] {
  const step = buildComponentWaitStep(context, "etcd", "etcd");
  return stepsIf(selectFirstApiServer(context) !== undefined, step);
}

export function planApiWait(context: PlanContext): Step {
  return buildComponentWaitStep(context, "kube-apiserver", "api");
}

/** Completes once `component` is healthy on any control plane that runs it. */
function buildComponentWaitStep(context: PlanContext, component: ComponentName, name: StepName): Step {
  const first = selectFirstApiServer(context);
  const input = { components: [component], timeoutSeconds: context.spec.upgrade.timeoutSeconds };
  return {
    name,
    after: ["enroll", "configure-control-plane"],
    onlyWaits: true,
    effects: [],
    run: (run) =>
      Promise.any(
        (first ? [first] : [...run.pkiHolders]).map((name) => run.host(name).call("awaitComponents", input)),
      ).catch((error: AggregateError) => Promise.reject(error.errors[0])),
  };
}

/** A host that Hawser does not manage must not be able to fail a run. */
function listBuiltInWorkloads({ blueprint }: PlanContext): KubeObject[] {
  return blueprint.objects.filter(
    (object) =>
      !isOfAddon(object, blueprint.releases) &&
      !isForJoinedNodes(object) &&
      canStart(object, blueprint.network.external),
  );
}

export function planWorkloadCheckpoint(context: PlanContext): Step[] {
  const checkpoints = listBuiltInWorkloads(context)
    .map((workload) => ({ workload, versions: listPreviousVersions(workload, context.objects.apply) }))
    .filter(({ versions }) => versions.length > 0);
  return stepsIf(checkpoints.length > 0 && !hasDeferredControlPlane(context), {
    name: "checkpoint-workloads",
    after: ["enroll", "roll-control-plane", "roll-worker"],
    effects: [],
    async run(run) {
      await Promise.all(checkpoints.map(({ workload, versions }) => saveWorkloadCheckpoint(run, workload, versions)));
    },
  });
}

export function planReadinessWait(context: PlanContext, after: StepName[]): Step {
  return {
    name: "ready",
    after,
    onlyWaits: true,
    effects: [],
    async run(run) {
      const workloads = listBuiltInWorkloads(context).filter((workload) => isAwaited(context, workload));
      await awaitCluster(run, context, workloads);
      await Promise.all([awaitServingCertificates(run, context), awaitExtensions(run, context, workloads)]);
    },
  };
}

/** Runs last, so that the cluster is recorded as complete even if an add-on does not start. */
export function planAddonWait(context: PlanContext): Step {
  const { blueprint, objects } = context;
  const changed = objects.apply.map(({ desired }) => desired).filter((object) => isOfAddon(object, blueprint.releases));
  return {
    name: "addons-ready",
    after: ["record"],
    onlyWaits: true,
    effects: [],
    async run(run) {
      const chartObjects = await Promise.all(context.charts.map((diff) => listChangedObjects(run.kube, diff)));
      await awaitCluster(run, context, [...changed, ...chartObjects.flat()]);
    },
  };
}

/** If a workload does not roll out, it is rolled back to its checkpoint, if it has one. */
async function awaitCluster(
  run: Run,
  { schedule, blueprint, spec, nodeStates, requests }: PlanContext,
  objects: KubeObject[],
): Promise<void> {
  const { external } = blueprint.network;
  const unregisteredNodes = nodeStates.flatMap(({ node, state, live }) =>
    state && !live && isWithinLimit(requests, node.name) ? node.name : [],
  );
  const changedNodes = new Set([...schedule.direct, ...schedule.rolling].map(({ node }) => node.name));
  const windows = new Set(blueprint.windows.map(({ name }) => name));
  const options = {
    timeoutSeconds: spec.upgrade.timeoutSeconds,
    signal: run.signal,
    fix: "`hawser check` looks for the cause.",
  };
  const getFailureReason = (node: V1Node | undefined): string | undefined =>
    external && getNotReadyReason(node)?.includes("NetworkPluginNotReady") ? undefined : getNotReadyReason(node);
  const isAbsent = (node: V1Node): boolean =>
    Boolean(getFailureReason(node)) || !run.connections.has(getObjectName(node));
  const linuxNodes = await waitFor("the nodes to be Ready", options, async () => {
    const { items } = await run.kube.listing("/api/v1/nodes", trimNode);
    const live = new Map(items.map((node) => [getObjectName(node), node]));
    // After a restore, a worker that the backup lacks needs no change, and has a new Node.
    for (const name of unregisteredNodes) if (!hasReported(live.get(name))) changedNodes.add(name);
    const notReadyNode = changedNodes.values().find((name) => getFailureReason(live.get(name)));
    if (notReadyNode) throw new Error(`${notReadyNode}: ${getFailureReason(live.get(notReadyNode))}`);
    return items.filter((node) => !windows.has(getObjectName(node)));
  });
  const listed = new Set(nodeStates.map(({ node }) => node.name));
  const isHealthyAndUnmanaged = (node: V1Node): boolean => !listed.has(getObjectName(node)) && !getFailureReason(node);
  const establishedNodes = new Set(nodeStates.flatMap((nodeState) => (isNew(nodeState) ? [] : nodeState.node.name)));
  const pendingRollouts = objects
    .filter((object) => canStart(object, external))
    .map(async (workload) => {
      const previousVersions = await readWorkloadCheckpoint(run, workload);
      // A manually joined node fails no run, unless a change may have broken its pod.
      const absent = linuxNodes.filter(
        (node) => isAbsent(node) && !(previousVersions.length > 0 && isHealthyAndUnmanaged(node)),
      );
      const cordonedCount = linuxNodes.filter((node) => node.spec?.unschedulable && !absent.includes(node)).length;
      return {
        workload,
        previousVersions,
        exemptions: { absentNodes: absent.map(getObjectName), cordonedCount },
        establishedNodes,
      };
    });
  const rollouts = await Promise.all(pendingRollouts);
  // Changed workloads are awaited first and concurrently, so that each faulty one is rolled back before the run stops.
  const [changed, unchanged] = partition(rollouts, ({ previousVersions }) => previousVersions.length > 0);
  const outcomes = await Promise.allSettled(changed.map((rollout) => awaitRollout(run, rollout, options)));
  const failures = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? outcome.reason : []));
  if (failures.length > 0) throw combineErrors(failures);
  for (const rollout of unchanged) await awaitRollout(run, rollout, options);
}

/** False for a workload that waits for the operator to join a Windows worker or to install a network plugin. */
function canStart({ kind, spec }: KubeObject, isNetworkExternal = false): boolean {
  const pod: Partial<V1PodSpec> = Object(spec).template?.spec ?? {};
  const isOnWindows = pod.nodeSelector?.["kubernetes.io/os"] === "windows" || pod.runtimeClassName === "windows";
  return (
    WORKLOADS.includes(kind) &&
    !isOnWindows &&
    (!isNetworkExternal || (kind === "DaemonSet" && pod.hostNetwork === true))
  );
}
