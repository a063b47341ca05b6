import { isDeepStrictEqual } from "node:util";
import { omit, pick, uniqBy } from "es-toolkit";
import { buildClusterConfiguration } from "../../blueprint/components/control-plane.ts";
import { buildKubeletConfiguration } from "../../blueprint/components/kubelet.ts";
import { getObjectKey, toObjectRef } from "../../blueprint/objects.ts";
import type { Blueprint } from "../../blueprint/types.ts";
import { getOperatorName } from "../../inventory/observe.ts";
import type { PlanContext } from "../../plan/context.ts";
import { listExcludedNodes } from "../../plan/schedule.ts";
import { finishStages } from "../../plan/staged-changes.ts";
import type { Spec } from "../../spec/index.ts";
import { readSecret } from "../../spec/secrets.ts";
import { APPLIED_FORMAT, type Applied } from "../../state/applied.ts";
import { computeSha256 } from "../../util/checksum.ts";
import type { ObjectRef } from "../../util/kube-object.ts";
import type { Run } from "../run.ts";

export function computeKubeadmDigest(spec: Spec): string {
  return computeSha256(
    JSON.stringify([buildClusterConfiguration(spec, readSecret), buildKubeletConfiguration(spec, readSecret)]),
  );
}

/** While a control plane's reconfiguration is deferred or skipped, cluster-wide changes are deferred too. */
export function hasDeferredControlPlane({ schedule, nodeStates }: PlanContext): boolean {
  const waiting = new Set([...schedule.deferred, ...schedule.skipped.map(({ node }) => node)]);
  return nodeStates.some(({ node, diff }) => node.controlPlane && waiting.has(node.name) && diff?.reconfigures);
}

export function canFinishStages({ observed, nodeStates, requests }: PlanContext): boolean {
  return Boolean(observed.cluster) && listExcludedNodes(nodeStates, requests).length === 0;
}

export function buildRecordedNodes({ nodes }: Blueprint): Applied["nodes"] {
  return Object.fromEntries(
    nodes.map(({ name, controlPlane, podCidrs, facts }) => [
      name,
      { controlPlane, podCidrs, facts: omit(facts, ["unmanagedContainerd"]) },
    ]),
  );
}

/** Builds the record for the start of a run, which covers both the previous and the desired state, or for its end. */
export function buildAppliedRecord(phase: "start" | "end", context: PlanContext): Applied {
  const { spec, retained, blueprint, observed, requests, now, stagedChanges } = context;
  const before = observed.applied;
  const isEnd = phase === "end";
  const isFullyApplied = isEnd && !hasDeferredControlPlane(context);
  const listed = new Set(spec.nodes.map(({ name }) => name));
  const removedNodes = isEnd ? [] : (before?.spec.nodes.filter(({ name }) => !listed.has(name)) ?? []);
  // An object that was not observed was not pruned.
  const mayRemain = (ref: ObjectRef): boolean =>
    !isFullyApplied || !observed.cluster || getObjectKey(ref) in observed.cluster.unreadable;
  return {
    ...retained,
    // An aborted run must not record its desired versions as the running versions.
    versions: {
      // The balancer may still run after the spec stops requiring it.
      ...(stagedChanges.endpoint && pick(before?.versions ?? {}, ["haproxy"])),
      ...retained.versions,
      ...(!isFullyApplied && before?.established && before.versions),
    },
    stagedChanges: isEnd && canFinishStages(context) ? finishStages(stagedChanges, now) : stagedChanges,
    format: APPLIED_FORMAT,
    serial: (before?.serial ?? 0) + (isEnd ? 2 : 1),
    spec: { ...retained.spec, nodes: [...spec.nodes, ...removedNodes] },
    by: getOperatorName(),
    at: new Date(now).toISOString(),
    complete: isEnd,
    established: isEnd || Boolean(before?.established),
    nodes: { ...(!isEnd && before?.nodes), ...buildRecordedNodes(blueprint) },
    objects: uniqBy(
      [...blueprint.objects.map(toObjectRef), ...(before?.objects.filter(mayRemain) ?? [])],
      getObjectKey,
    ),
    removed: requests.remove?.length ? requests.remove : before?.removed,
    lost: isEnd ? undefined : before?.lost,
    kubeadm: isFullyApplied ? computeKubeadmDigest(spec) : before?.kubeadm,
  };
}

/** Omits the paths and SSH settings that differ between operators. */
function serializeSharedFields(spec: Spec): string {
  const localKeys = ["ssh", "bundle", "caFile", "file", "path", "source", "valuesFiles"];
  return JSON.stringify(
    { ...spec, nodes: spec.nodes.toSorted((a, b) => a.name.localeCompare(b.name)) },
    (key, value) => (localKeys.includes(key) ? undefined : value),
  );
}

export function isRecordCurrent(context: PlanContext): boolean {
  const { applied } = context.observed;
  const desired = buildAppliedRecord("end", context);
  const hasMatchingSerials = context.nodeStates.every(
    ({ node, state }) => !node.controlPlane || !state?.record?.cluster || state.applied?.serial === applied?.serial,
  );
  return (
    Boolean(applied?.complete) &&
    hasMatchingSerials &&
    serializeSharedFields(applied?.spec ?? context.spec) === serializeSharedFields(desired.spec) &&
    isDeepStrictEqual(applied?.versions, desired.versions) &&
    isDeepStrictEqual(applied?.stagedChanges ?? {}, desired.stagedChanges) &&
    isDeepStrictEqual(applied?.objects.map(getObjectKey).sort(), desired.objects.map(getObjectKey).sort())
  );
}

export async function writeApplied(run: Run, applied: Applied): Promise<void> {
  await Promise.all([...run.pkiHolders].map((name) => run.host(name).call("recordApplied", applied)));
}
