/** Compares the add-ons that are charts with their Helm releases. Read-only. */
import { isDeepStrictEqual } from "node:util";
import { isPlainObject, mapValues, omit, partition, uniqBy } from "es-toolkit";
import pLimit from "p-limit";
import type { Chart } from "../../addons/chart.ts";
import { readCredentials } from "../../addons/credentials.ts";
import type { Helm } from "../../addons/helm.ts";
import { ReleaseState } from "../../addons/release-state.ts";
import {
  describeField,
  type GeneratedField,
  hasExpiringCertificate,
  isPasswordHash,
  type Retention,
} from "../../addons/retention.ts";
import { getObjectKey, MANAGED_LABEL } from "../../blueprint/objects.ts";
import { getFormat1SecretRef, type ReleaseRef } from "../../blueprint/release.ts";
import { hasKeepPolicy, isHook, RELEASE_LABEL, withHelmMetadata } from "../../blueprint/release-objects.ts";
import type { Kube } from "../../kube/client.ts";
import type { ApiRelay } from "../../kube/relay.ts";
import { HawserError, withErrorContext } from "../../util/errors.ts";
import type { KubeObject, ObjectRef } from "../../util/kube-object.ts";
import {
  containsFields,
  dryRunApply,
  getUid,
  holdsData,
  isAppliedByHawser,
  isManaged,
  type ObjectChange,
  type ObjectDiff,
  requireOwnership,
  stripServerFields,
} from "./objects.ts";

/**
 * `adopt` makes a release of objects that Hawser applied itself. `reapply` reverts drift to the stored objects, without
 * Helm. `repair` renders the chart again, since an edited Secret may hold a rotated password. None of these runs hooks.
 */
export type ChartAction = "none" | "install" | "upgrade" | "adopt" | "reapply" | "repair" | "uninstall";

export interface ChartDiff extends ReleaseRef, ObjectDiff {
  action: ChartAction;
  /** Absent for `uninstall`. */
  chart?: Chart;
  /** Only for `uninstall`. */
  helm?: Helm;
  /** The release's objects and hooks: the desired ones, or for `uninstall` the stored ones. */
  objects: KubeObject[];
  /** The live versions of the desired objects. */
  live: KubeObject[];
  /** No longer part of this release, but desired by another add-on. */
  moved: KubeObject[];
  notes: string[];
}

export interface ChartCluster {
  kube: Kube;
  relay: ApiRelay;
  /** The objects that Hawser applies itself: as recorded, and those of them that exist. */
  recordedRefs: ObjectRef[];
  recordedObjects: KubeObject[];
}

const NO_CHANGES = { apply: [], prune: [], release: [], live: [], moved: [], notes: [] };

/** For a cluster that does not exist yet. */
export function diffNewChart(chart: Chart, objects: KubeObject[]): ChartDiff {
  const { name, namespace } = chart.source.release;
  const apply = listAppliedObjects(objects, chart.source.release).map((desired) => ({ desired, after: desired }));
  return { ...NO_CHANGES, name, namespace, action: "install", chart, objects, apply };
}

export async function diffChart(chart: Chart, cluster: ChartCluster): Promise<ChartDiff> {
  const { kube, relay } = cluster;
  const { release, inputDigest } = chart.source;
  const state = await ReleaseState.read(kube, release);
  const { revisions, deployed } = state;
  requireNoForeignOperation(state, release);
  const buildDiff = async (action: ChartAction, retention: Retention): Promise<ChartDiff> => {
    const { objects } = retention;
    requireChartOwnership(state, objects);
    const obsolete = splitObsoleteObjects(state, objects);
    // Its values are in the release from here on.
    const format1Secret = state.getLive(getFormat1SecretRef(release.name)) ?? [];
    return {
      name: release.name,
      namespace: release.namespace,
      action,
      chart,
      objects,
      apply: await diffLiveObjects(kube, state, listAppliedObjects(objects, release), action !== "none"),
      prune: obsolete.prune.concat(format1Secret),
      release: obsolete.release,
      live: objects.flatMap((object) => state.getLive(object) ?? []),
      moved: [],
      notes: listNotes(release.name, action, retention, state),
    };
  };
  const buildRenderedDiff = async (action: ChartAction): Promise<ChartDiff> => {
    const renders = await chart.renderTwice({ relay, revisions, isUpgrade: action !== "install" });
    const credentials = await readCredentials(release);
    const retention = await state.mergeRenders(renders, { retainsMetadata: action === "repair", credentials });
    return buildDiff(retention.renewed.length > 0 && action === "repair" ? "upgrade" : action, retention);
  };

  if (deployed && deployed === revisions[0] && deployed.inputDigest === inputDigest) {
    const stored = await buildDiff("none", { objects: state.storedObjects, retained: [], created: [], renewed: [] });
    if (stored.apply.some(isEditedSecret)) return buildRenderedDiff("repair");
    if (stored.live.some((object) => hasExpiringCertificate(object, Date.now()))) {
      // A certificate from the values or from `lookup` is not renewed by rendering.
      const renewal = await buildRenderedDiff("repair");
      if (renewal.action === "upgrade") return renewal;
    }
    return stored.apply.length > 0 ? { ...stored, action: "reapply" } : stored;
  }

  const isAppliedDirectly = (object: KubeObject): boolean =>
    object.metadata.labels?.[RELEASE_LABEL] === release.name &&
    !["CustomResourceDefinition", "Namespace"].includes(object.kind);
  const directObjects = deployed?.isByHawser ? [] : cluster.recordedObjects.filter(isAppliedDirectly);
  if (directObjects.length > 0) {
    // These objects were rendered without a cluster. With one, `lookup` could change a checksum and restart pods.
    const renders = await chart.renderTwice().catch(() => undefined);
    const adoption =
      renders && (await buildDiff("adopt", await state.mergeRenders(renders, { retainsMetadata: true })));
    if (adoption && isUnchanged(adoption, directObjects, cluster.recordedRefs)) return adoption;
    const diff = await buildRenderedDiff("upgrade");
    const directUids = new Set(directObjects.map(getUid));
    if (deployed || diff.live.some((object) => directUids.has(getUid(object)))) return diff;
  } else {
    requireHandover(state, release);
  }
  return buildRenderedDiff(deployed ? "upgrade" : "install");
}

export async function diffRemovedChart(kube: Kube, release: ReleaseRef, helm: Helm): Promise<ChartDiff> {
  const state = await ReleaseState.read(kube, release);
  requireNoForeignOperation(state, release);
  const objects = state.revisions[0]?.hooks ?? [];
  return { ...NO_CHANGES, ...release, action: "uninstall", helm, objects, ...splitObsoleteObjects(state, []) };
}

/** An object that moves between add-ons, or between Hawser and Helm, is not pruned by the one that it leaves. */
export function withoutMovedObjects(
  { objects, charts }: { objects: ObjectDiff; charts: ChartDiff[] },
  desiredLiveObjects: KubeObject[],
): { objects: ObjectDiff; charts: ChartDiff[] } {
  const chartObjects = charts.flatMap(({ live }) => live);
  const desiredUids = new Set([...desiredLiveObjects, ...chartObjects].map(getUid));
  const isObsolete = (object: KubeObject): boolean => !desiredUids.has(getUid(object));
  const chartUids = new Set([...chartObjects, ...charts.flatMap(({ prune }) => prune)].map(getUid));
  const isLeftToHawser = (object: KubeObject): boolean => !chartUids.has(getUid(object));
  return {
    objects: {
      ...objects,
      prune: objects.prune.filter(isLeftToHawser),
      release: objects.release.filter(isLeftToHawser),
    },
    charts: charts.map((diff) => ({
      ...diff,
      prune: diff.prune.filter(isObsolete),
      release: diff.release.filter(isObsolete),
      moved: [...diff.prune, ...diff.release].filter((object) => !isObsolete(object)),
    })),
  };
}

const isEditedSecret = ({ desired, before }: ObjectChange): boolean =>
  desired.kind === "Secret" && before !== undefined && !containsFields(before.data, desired.data ?? {});

function listAppliedObjects(objects: KubeObject[], release: ReleaseRef): KubeObject[] {
  return objects.filter((object) => !isHook(object)).map((object) => withHelmMetadata(object, release));
}

/** Only a dry run detects a removed field, so `mayRemoveFields` forces one for every object. */
async function diffLiveObjects(
  kube: Kube,
  state: ReleaseState,
  objects: KubeObject[],
  mayRemoveFields: boolean,
): Promise<ObjectChange[]> {
  const changes = await pLimit(16).map(objects, async (object): Promise<ObjectChange[]> => {
    if (state.unreadable.has(getObjectKey(object))) return [];
    const before = state.getLive(object);
    if (!before) return [{ desired: object, after: object }];
    const desired = mayRemoveFields ? object : withInjectedValues(object, before);
    if (!mayRemoveFields && containsFields(before, desired)) return [];
    const after = await dryRunApply(kube, desired, isAppliedByHawser(before) ? undefined : "helm").catch((error) =>
      Promise.reject(withErrorContext(getObjectKey(desired), error)),
    );
    return isDeepStrictEqual(stripServerFields(before), stripServerFields(after)) ? [] : [{ desired, before, after }];
  });
  return changes.flat();
}

/** A chart leaves a Secret's key or a `caBundle` empty for a controller to fill, so its live value is not drift. */
function withInjectedValues(desired: KubeObject, live: KubeObject): KubeObject {
  const fill = (value: unknown, liveValue: unknown, isPlaceholder: boolean): unknown => {
    if (value === "" && isPlaceholder) return liveValue ?? value;
    if (Array.isArray(value)) return value.map((item, index) => fill(item, Object(liveValue)[index], false));
    if (!isPlainObject(value)) return value;
    const isSecretData = desired.kind === "Secret" && value === desired.data;
    return mapValues(value, (item, key) => fill(item, Object(liveValue)[key], isSecretData || key === "caBundle"));
  };
  return fill(desired, live, false) as KubeObject;
}

/** Whether the chart renders what Hawser applied, apart from Helm's metadata and from objects that were deleted since. */
function isUnchanged({ apply, live }: ChartDiff, directObjects: KubeObject[], recordedRefs: ObjectRef[]): boolean {
  const recordedKeys = new Set(recordedRefs.map(getObjectKey));
  const desiredUids = new Set(live.map(getUid));
  const getContent = (object: KubeObject): object => omit(object, ["metadata", "status"]);
  return (
    apply.every(({ desired, before, after }) =>
      before ? isDeepStrictEqual(getContent(before), getContent(after)) : recordedKeys.has(getObjectKey(desired)),
    ) && directObjects.every((object) => desiredUids.has(getUid(object)) || isHook(object) || holdsData(object))
  );
}

/** The stored objects that exist and are not in `desired`, each with its live version. */
export function listObsoleteObjects(
  state: ReleaseState,
  desired: KubeObject[],
): { stored: KubeObject; live: KubeObject }[] {
  const desiredKeys = new Set(desired.map((object) => state.getKey(object)));
  const desiredUids = new Set(desired.flatMap((object) => state.getLive(object) ?? []).map(getUid));
  const obsolete = state.storedObjects.flatMap((stored) => {
    const live = state.getLive(stored);
    if (!live || desiredKeys.has(state.getKey(stored)) || desiredUids.has(getUid(live))) return [];
    // An object with the name of a hook that never ran is not the release's.
    return isHook(stored) && !isManaged(live) ? [] : [{ stored, live }];
  });
  return uniqBy(obsolete, ({ live }) => getUid(live));
}

function splitObsoleteObjects(state: ReleaseState, desired: KubeObject[]): Pick<ObjectDiff, "prune" | "release"> {
  const [release, prune] = partition(
    listObsoleteObjects(state, desired),
    ({ stored, live }) => holdsData(live) || hasKeepPolicy(stored) || state.mayHoldGeneratedValue(stored),
  );
  return { prune: prune.map(({ live }) => live), release: release.map(({ live }) => live) };
}

/** Throws if one of `objects` exists and belongs neither to the release nor to Hawser. */
export function requireChartOwnership(state: ReleaseState, objects: KubeObject[]): void {
  const storedKeys = new Set(state.storedObjects.map((object) => state.getKey(object)));
  for (const desired of objects) {
    const live = state.getLive(desired);
    try {
      if (live && !storedKeys.has(state.getKey(desired))) requireOwnership(live, desired);
    } catch (error) {
      throw withErrorContext(getObjectKey(desired), error);
    }
  }
}

function requireHandover({ revisions: [latest] }: ReleaseState, { name, namespace }: ReleaseRef): void {
  if (!latest || isManaged(latest.secret)) return;
  throw new HawserError(`the Helm release ${namespace}/${name} exists, and is not managed by Hawser`, {
    fix: `To hand it over, run \`kubectl label secret -n ${namespace} -l owner=helm,name=${name} ${MANAGED_LABEL}=true\`.`,
  });
}

/** The cluster lock shows that a pending revision of Hawser's was interrupted. It does not cover the user's own Helm. */
export function requireNoForeignOperation({ revisions: [latest] }: ReleaseState, release: ReleaseRef): void {
  if (!latest?.status.startsWith("pending") || latest.isByHawser) return;
  const { name, namespace } = release;
  throw new HawserError(`revision ${latest.number} of the Helm release ${namespace}/${name} is ${latest.status}`, {
    fix: `Wait for that Helm command. If it was interrupted, run \`helm rollback -n ${namespace} ${name}\`.`,
  });
}

const RETAINED_HASH_NOTE = "retains password hashes even if the password changed; edit the live object to replace one";

function listNotes(name: string, action: ChartAction, retention: Retention, state: ReleaseState): string[] {
  const formatNote = (text: string, fields: GeneratedField[]): string[] =>
    fields.length > 0 ? [`${name} ${text}: ${fields.map(describeField).join(", ")}.`] : [];
  return [
    ...(["install", "upgrade"].includes(action) ? formatNote("retains its generated values", retention.retained) : []),
    ...(action === "upgrade" ? formatNote(RETAINED_HASH_NOTE, retention.retained.filter(isPasswordHash)) : []),
    ...(action === "install" ? [] : formatNote("generates new values", retention.created)),
    ...formatNote("has an expiring certificate or one that lacks a name, and regenerates", retention.renewed),
    ...[...state.unreadable].map(([key, reason]) => `${key} cannot be compared: ${reason}`),
  ];
}
