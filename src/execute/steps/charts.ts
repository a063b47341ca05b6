/** Installs, upgrades and uninstalls the Helm releases of add-ons. */
import type { V1ObjectMeta } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { Chart } from "../../addons/chart.ts";
import { readCredentials } from "../../addons/credentials.ts";
import { waitForNextSecond } from "../../addons/expansion.ts";
import type { Helm } from "../../addons/helm.ts";
import { listActiveRevisions, updateRevision } from "../../addons/helm-storage.ts";
import { ReleaseState } from "../../addons/release-state.ts";
import { getObjectKey } from "../../blueprint/objects.ts";
import { getHookEvents, hasKeepPolicy, isHook } from "../../blueprint/release-objects.ts";
import type { Kube } from "../../kube/client.ts";
import {
  type ChartAction,
  type ChartDiff,
  listObsoleteObjects,
  requireChartOwnership,
  requireNoForeignOperation,
} from "../../plan/diff/charts.ts";
import { buildObjectEffect } from "../../plan/diff/effects.ts";
import { getUid, isAppliedByHawser, isHawserManager, isManaged } from "../../plan/diff/objects.ts";
import type { Effect } from "../../util/change.ts";
import { HawserError } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import type { Run } from "../run.ts";

const ACTIONS: Record<ChartAction, { effect?: Omit<Effect, "target">; hookEvents?: string[] }> = {
  none: {},
  install: { effect: { action: "create" }, hookEvents: ["pre-install", "post-install"] },
  upgrade: { effect: { action: "update", diff: "helm upgrade" }, hookEvents: ["pre-upgrade", "post-upgrade"] },
  adopt: { effect: { action: "update", diff: "The existing objects become a release. No hook runs." } },
  reapply: {},
  repair: { effect: { action: "update", diff: "A Secret differs from the release. No hook runs." } },
  uninstall: { effect: { action: "delete", impact: "delete" }, hookEvents: ["pre-delete", "post-delete"] },
};

/** The effects on the release itself, and its hooks. */
export function listReleaseEffects({ name, namespace, action, objects }: ChartDiff): Effect[] {
  const { effect, hookEvents = [] } = ACTIONS[action];
  const hookEffects = hookEvents.flatMap((event) =>
    objects
      .filter((object) => getHookEvents(object).includes(event))
      .map((hook): Effect => {
        const { target, diff } = buildObjectEffect(undefined, hook);
        return { action: "run", target: `${event} hook ${target}`, diff };
      }),
  );
  return effect ? [{ ...effect, target: `Helm release ${namespace}/${name}` }, ...hookEffects] : [];
}

/** Renders the chart again, since its `lookup` may find what this run has created after the plan. */
export async function deployChart(run: Run, diff: ChartDiff, chart: Chart): Promise<void> {
  const { kube, relay } = run;
  const { action } = diff;
  const { timeoutSeconds } = run.spec.upgrade;
  let state = await prepareRelease(kube, diff);
  const buildOptions = () => ({
    api: { relay, isWritable: true, webhookTimeoutSeconds: timeoutSeconds },
    isUpgrade: state.deployed !== undefined,
    revision: (state.revisions[0]?.number ?? 0) + 1,
    timeoutSeconds,
  });
  if (action === "upgrade" && !state.deployed) {
    // The objects exist without a release. An empty first revision makes the change an upgrade, with upgrade hooks.
    await chart.deploy({ ...buildOptions(), runsHooks: false }, async () => []);
    state = await ReleaseState.read(kube, diff);
  }
  const options = buildOptions();
  const first = action === "adopt" ? undefined : await chart.render({ ...options, relay, revisions: state.revisions });
  if (first && action !== "install") await waitForNextSecond();
  const credentials = await readCredentials(chart.source.release);
  const runsHooks = ACTIONS[action].hookEvents !== undefined;
  await chart.deploy({ ...options, runsHooks, inputDigest: chart.source.inputDigest }, async (rendered) => {
    // Helm's own render comes first, so that the release's notes show the values that are installed.
    const { objects } = first
      ? await state.mergeRenders([rendered, first], { retainsMetadata: action === "repair", credentials })
      : diff;
    await state.readLive(objects);
    requireChartOwnership(state, objects);
    requirePlannedDeletions(state, objects, diff);
    const liveObjects = objects.flatMap((object) => state.getLive(object) ?? []);
    await pLimit(16).map(liveObjects.filter(isAppliedByHawser), (object) => transferFieldsToHelm(kube, object));
    return objects;
  });
}

export async function uninstallChart({ kube, relay, spec }: Run, diff: ChartDiff, helm: Helm): Promise<void> {
  const state = await prepareRelease(kube, diff);
  if (state.revisions.length === 0) return;
  requirePlannedDeletions(state, [], diff);
  await helm.uninstall(diff, { relay, isWritable: true }, spec.upgrade.timeoutSeconds);
  // Helm leaves the objects of the hooks that it has just run.
  for (const hook of diff.objects) {
    const live = await kube.read(hook);
    if (live && isManaged(live) && !hasKeepPolicy(live) && !state.getLive(hook)) await kube.delete(live);
  }
}

/** Helm deletes neither hooks nor the objects of a failed revision. */
export async function deleteRemainingObjects(kube: Kube, diff: ChartDiff): Promise<void> {
  if (diff.prune.length === 0) return;
  const state = await ReleaseState.read(kube, diff);
  // The final render may have retained an object that the plan's did not.
  const obsolete = diff.prune.filter((object) => !state.getLive(object));
  await pLimit(16).map(obsolete, (object) => kube.delete(object));
}

/** The objects of the deployed revision, without those that the plan found unchanged. */
export async function listChangedObjects(kube: Kube, diff: ChartDiff): Promise<KubeObject[]> {
  if (diff.action === "none" || diff.action === "uninstall") return [];
  const unchangedKeys = new Set(diff.live.map(getObjectKey)).difference(
    new Set(diff.apply.map(({ desired }) => getObjectKey(desired))),
  );
  const [latest] = await listActiveRevisions(kube, diff);
  return latest?.objects.filter((object) => !unchangedKeys.has(getObjectKey(object))) ?? [];
}

/** Edits the stored revisions so that Helm can proceed, and deletes nothing that the plan retains. */
async function prepareRelease(kube: Kube, diff: ChartDiff): Promise<ReleaseState> {
  const state = await ReleaseState.read(kube, diff);
  requireNoForeignOperation(state, diff);
  const retainedUids = new Set([...diff.release, ...diff.moved].map(getUid));
  const isOnlyHook = (stored: KubeObject): boolean => {
    const versions = diff.objects.filter((object) => state.getKey(object) === state.getKey(stored));
    return diff.action !== "uninstall" && versions.length > 0 && versions.every(isHook);
  };
  const isExcluded = (stored: KubeObject): boolean => {
    const live = state.getLive(stored);
    // Helm cannot load a manifest with a kind that the API no longer serves.
    if (!live) return stored.apiVersion !== "v1" && !diff.objects.some((object) => isSameResource(object, stored));
    // Helm would prune an object that has become a hook, even after running it.
    if (isOnlyHook(stored)) return true;
    // An upgrade reads the policy from the live object, and an uninstall from the stored one.
    return retainedUids.has(getUid(live)) && !(hasKeepPolicy(live) && hasKeepPolicy(stored));
  };
  let isEdited = false;
  for (const revision of state.revisions) {
    const isInterrupted = /^pending|^uninstalling$/.test(revision.status);
    const objects = revision.objects.filter((object) => !isExcluded(object));
    if (!isInterrupted && objects.length === revision.objects.length) continue;
    await updateRevision(kube, revision, { objects, status: isInterrupted ? "failed" : revision.status });
    isEdited = true;
  }
  return isEdited ? ReleaseState.read(kube, diff) : state;
}

const isSameResource = (a: KubeObject, b: KubeObject): boolean =>
  a.apiVersion === b.apiVersion && getObjectKey(a) === getObjectKey(b);

function requirePlannedDeletions(state: ReleaseState, desired: KubeObject[], diff: ChartDiff): void {
  const plannedUids = new Set([...diff.prune, ...diff.release, ...diff.moved].map(getUid));
  const unplanned = listObsoleteObjects(state, desired).filter(
    ({ stored, live }) => !isHook(stored) && !plannedUids.has(getUid(live)),
  );
  if (unplanned.length === 0) return;
  const keys = unplanned.map(({ live }) => getObjectKey(live)).join(", ");
  throw new HawserError(`Helm would delete ${keys}, which the plan did not list`, {
    fix: "The chart or its release has changed since the plan. Run again.",
  });
}

/** Server-side apply would otherwise retain each field that Hawser applied after the chart has dropped it. */
async function transferFieldsToHelm(kube: Kube, object: KubeObject): Promise<void> {
  const { managedFields = [] }: V1ObjectMeta = object.metadata;
  const transferred = managedFields
    .filter(({ manager, operation }) => manager !== "helm" || operation !== "Apply")
    .map((entry) => (isHawserManager(entry) ? { ...entry, manager: "helm" } : entry));
  await kube.patchObject(object, { metadata: { managedFields: transferred } });
}
