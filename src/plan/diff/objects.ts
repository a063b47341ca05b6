import { isDeepStrictEqual } from "node:util";
import type { V1ManagedFieldsEntry, V1ObjectMeta } from "@kubernetes/client-node";
import { isPlainObject, mapValues, omit, partition } from "es-toolkit";
import pLimit from "p-limit";
import { isForeignMetricsApi } from "../../blueprint/components/metrics-server.ts";
import { AGENT_FIELD, DIGEST_ANNOTATION, getObjectKey, MANAGED_LABEL, withDigest } from "../../blueprint/objects.ts";
import { getFormat1SecretRef } from "../../blueprint/release.ts";
import { DATA_KINDS, hasKeepPolicy, RELEASE_LABEL } from "../../blueprint/release-objects.ts";
import { hasStatus, type Kube } from "../../kube/client.ts";
import { HawserError, withErrorContext } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";

/** Kubernetes creates these itself, and Hawser only adds fields. */
const SHARED_KINDS = ["Namespace", "ServiceAccount"];

export interface ObjectChange {
  desired: KubeObject;
  before?: KubeObject;
  /** As the API server would store it, if a dry run was possible. */
  after: KubeObject;
}

export interface ObjectDiff {
  apply: ObjectChange[];
  prune: KubeObject[];
  /** No longer desired, but not deleted. */
  release: KubeObject[];
}

function withoutAgentField(object: KubeObject): KubeObject {
  const field = object.metadata.annotations?.[AGENT_FIELD];
  return field && isPlainObject(object.spec) ? { ...object, spec: omit(object.spec, [field]) } : object;
}

/** An added selector can make a policy allow all traffic. Built-in policies use no defaults, so they must be equal. */
function isEditedPolicy(live: KubeObject, desired: KubeObject): boolean {
  const isOwnPolicy = desired.kind === "NetworkPolicy" && !desired.metadata.labels?.[RELEASE_LABEL];
  return isOwnPolicy && !isDeepStrictEqual(withoutAgentField(live).spec, desired.spec);
}

/** Whether `live` contains every field of `desired`. The API server adds defaults and omits empty values. */
export function containsFields(live: unknown, desired: unknown): boolean {
  if (Array.isArray(desired)) {
    const items = Array.isArray(live) ? live : [];
    return items.length === desired.length && desired.every((item, index) => containsFields(items[index], item));
  }
  if (!isPlainObject(desired)) return live === desired || (live === undefined && !desired);
  const fields = isPlainObject(live) ? live : {};
  return Object.entries(desired).every(([key, value]) => value === undefined || containsFields(fields[key], value));
}

/** Omits the fields that the API server maintains. */
export function stripServerFields(object: KubeObject): KubeObject {
  const { name, namespace, labels, annotations = {} } = object.metadata;
  const retainedAnnotations = omit(annotations, [
    DIGEST_ANNOTATION,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
  ]);
  const metadata = {
    name,
    namespace,
    labels,
    ...(Object.keys(retainedAnnotations).length > 0 && { annotations: retainedAnnotations }),
  };
  return { ...object, status: undefined, metadata };
}

/** Returns the object that reverts a change. Undefined for a new object, and for a repair: drift is never restored. */
export function getPreviousVersion({ desired, before }: ObjectChange): KubeObject | undefined {
  const digest = before?.metadata.annotations?.[DIGEST_ANNOTATION];
  if (!before || !digest || digest === desired.metadata.annotations?.[DIGEST_ANNOTATION]) return undefined;
  const object = stripServerFields(before);
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, [DIGEST_ANNOTATION]: digest } },
  };
}

/** Redacts a Secret's values, and marks those that differ from the values in `other`. */
export function withoutSecretData(object: KubeObject, other?: KubeObject): KubeObject {
  if (object.kind !== "Secret") return object;
  const redactField = (field: string): unknown => {
    const [values, others] = [object[field], other?.[field]];
    if (!isPlainObject(values)) return undefined;
    return mapValues(values, (value, key) =>
      isPlainObject(others) && others[key] !== value ? "(hidden, changed)" : "(hidden)",
    );
  };
  return { ...object, data: redactField("data"), stringData: redactField("stringData") };
}

/** `live` holds the recorded objects that exist. The API is queried only for those that may have to change. */
export async function diffObjects(
  objects: KubeObject[],
  live: Record<string, KubeObject> | undefined,
  kube: Kube,
): Promise<ObjectDiff> {
  const limit = pLimit(16);
  const diffObject = async (desired: KubeObject): Promise<ObjectChange[]> => {
    if (!live) return [{ desired, after: desired }];
    const recorded = live[getObjectKey(desired)];
    if (recorded && containsFields(recorded, desired) && !isEditedPolicy(recorded, desired)) return [];
    const before = recorded ?? (await kube.read(desired));
    if (!before) return [{ desired, after: desired }];
    if (!recorded) requireOwnership(before, desired);
    const after = await dryRunApply(kube, desired);
    const isUnchanged =
      isDeepStrictEqual(stripServerFields(before), stripServerFields(after)) &&
      before.metadata.annotations?.[DIGEST_ANNOTATION] === desired.metadata.annotations?.[DIGEST_ANNOTATION];
    return isUnchanged ? [] : [{ desired, before, after }];
  };
  const changes = await Promise.all(
    objects
      .map(withoutAgentField)
      .map(withDigest)
      .map((object) =>
        limit(diffObject, object).catch((error) => Promise.reject(withErrorContext(getObjectKey(object), error))),
      ),
  );
  const apply = changes.flat();
  const desiredKeys = new Set(objects.map(getObjectKey));
  // The key of a custom resource changes when its scope becomes known.
  const desiredUids = new Set(listDesiredLiveObjects(objects, live, apply).map(getUid));
  const obsolete = Object.values(live ?? {}).filter(
    (object) => !desiredKeys.has(getObjectKey(object)) && !desiredUids.has(getUid(object)) && isManaged(object),
  );
  // Hawser 0.1.0 did not mark the Secrets that hold a chart's generated password.
  const mayHoldPassword = ({ kind, metadata }: KubeObject): boolean =>
    kind === "Secret" && Boolean(live?.[getObjectKey(getFormat1SecretRef(metadata.labels?.[RELEASE_LABEL] ?? ""))]);
  const [release, prune] = partition(
    obsolete,
    (object) => holdsData(object) || mayHoldPassword(object) || isForeignMetricsApi(object),
  );
  return { apply, prune, release };
}

/** The live versions of the desired `objects`. */
export function listDesiredLiveObjects(
  objects: KubeObject[],
  recorded: Record<string, KubeObject> | undefined,
  changes: ObjectChange[],
): KubeObject[] {
  return [
    ...objects.flatMap((object) => recorded?.[getObjectKey(object)] ?? []),
    ...changes.flatMap(({ before }) => before ?? []),
  ];
}

/** Returns the object as the API server would store it. Throws, before any write, if it would reject the change. */
export function dryRunApply(kube: Kube, desired: KubeObject, manager?: string): Promise<KubeObject> {
  return kube
    .apply(desired, { dryRun: true, manager })
    .catch((error) => (hasStatus(error, 400, 422) ? Promise.reject(error) : desired));
}

export function requireOwnership(live: KubeObject, desired: KubeObject): void {
  if (isManaged(live) || wasReleased(live, desired) || SHARED_KINDS.includes(desired.kind)) return;
  throw new HawserError("the object exists, and is not managed by Hawser", {
    fix: `To hand it over, label it ${MANAGED_LABEL}=true.`,
  });
}

/** True for an object that is released instead of pruned. */
export function holdsData(object: KubeObject): boolean {
  const { kind, metadata } = object;
  return (
    DATA_KINDS.includes(kind) ||
    // It may carry users' pull secrets.
    (kind === "ServiceAccount" && metadata.name === "default") ||
    // It holds the passwords that a chart generated under Hawser 0.1.0.
    (kind === "Secret" && metadata.name.startsWith("hawser-release-")) ||
    hasKeepPolicy(object)
  );
}

export function getUid(object: KubeObject): string {
  return (object.metadata as V1ObjectMeta).uid ?? getObjectKey(object);
}

export function isManaged(object: KubeObject): boolean {
  return object.metadata.labels?.[MANAGED_LABEL] === "true";
}

export const isHawserManager = ({ manager, operation }: V1ManagedFieldsEntry): boolean =>
  manager === "hawser" && operation === "Apply";

export function isAppliedByHawser({ metadata }: KubeObject): boolean {
  return Boolean((metadata as V1ObjectMeta).managedFields?.some(isHawserManager));
}

/** Retained by an earlier prune of the same add-on. */
function wasReleased({ metadata: { labels } }: KubeObject, desired: KubeObject): boolean {
  return Boolean(labels?.[RELEASE_LABEL]) && labels?.[RELEASE_LABEL] === desired.metadata.labels?.[RELEASE_LABEL];
}
