import { uniqBy } from "es-toolkit";
import pLimit from "p-limit";
import { getObjectKey } from "../blueprint/objects.ts";
import { getFormat1SecretRef, type ReleaseRef } from "../blueprint/release.ts";
import { DATA_KINDS, hasKeepPolicy, isHook, withKeepPolicy } from "../blueprint/release-objects.ts";
import { hasStatus, type Kube } from "../kube/client.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { KubeObject, ObjectRef } from "../util/kube-object.ts";
import { listCredentials } from "./credentials.ts";
import { getFormat1Value } from "./format-1-values.ts";
import { listActiveRevisions, type Revision } from "./helm-storage.ts";
import {
  findGeneratedFields,
  type GeneratedField,
  getFieldValue,
  type Retention,
  type RetentionOptions,
  retainGeneratedValues,
} from "./retention.ts";

interface MergeOptions extends Pick<RetentionOptions, "retainsMetadata"> {
  /** From the chart's values. */
  credentials?: string[];
}

/** What the cluster holds of one chart: Helm's revisions, and the live objects, each read once. */
export class ReleaseState {
  /** Newest first. */
  readonly revisions: Revision[];
  readonly deployed?: Revision;
  /** The objects and hooks of `revisions`. */
  readonly storedObjects: KubeObject[];
  /** By key, why an object cannot be read: the conversion webhook of its kind may be down. */
  readonly unreadable = new Map<string, string>();
  private readonly liveObjects = new Map<string, KubeObject | undefined>();
  private readonly kube?: Kube;
  private readonly release: ReleaseRef;

  /** Without `revisions`, it describes a chart whose objects Hawser applies itself. Without `kube`, none exists. */
  constructor(kube: Kube | undefined, release: ReleaseRef, revisions: Revision[] = []) {
    this.kube = kube;
    this.release = release;
    this.revisions = revisions;
    this.deployed = revisions.find(({ status }) => status === "deployed");
    this.storedObjects = revisions.flatMap(({ objects, hooks }) => [...objects, ...hooks]);
  }

  static async read(kube: Kube, release: ReleaseRef): Promise<ReleaseState> {
    const state = new ReleaseState(kube, release, await listActiveRevisions(kube, release));
    await state.readLive(state.storedObjects);
    return state;
  }

  /** Adds the live versions of `refs` to those that `getLive` returns. */
  async readLive(refs: ObjectRef[]): Promise<void> {
    const unread = uniqBy(refs, (ref) => this.getLiveKey(ref)).filter(
      (ref) => !this.liveObjects.has(this.getLiveKey(ref)),
    );
    await pLimit(16).map(unread, async (ref) => {
      const live = await this.kube?.read(this.withNamespace(ref)).catch((error) => {
        if (!hasStatus(error, 500)) throw error;
        return void this.unreadable.set(getObjectKey(ref), getErrorMessage(error));
      });
      this.liveObjects.set(this.getLiveKey(ref), live);
    });
  }

  getLive(ref: ObjectRef): KubeObject | undefined {
    return this.liveObjects.get(this.getLiveKey(ref));
  }

  getKey(ref: ObjectRef): string {
    return getObjectKey(this.withNamespace(ref));
  }

  /** True for a Secret that may hold a generated value, although neither render shows one: `lookup` hides it. */
  mayHoldGeneratedValue(object: KubeObject): boolean {
    const live = object.kind === "Secret" && this.getLive(object);
    if (!live) return false;
    // Hawser marks a generated Secret when it first renders it.
    const isClassified = ({ isByHawser, objects, hooks }: Revision): boolean =>
      isByHawser && Boolean(this.findObject([...objects, ...hooks], object));
    return hasKeepPolicy(live) || !this.revisions.some(isClassified);
  }

  /** Merges two renders into a release's objects. Those that may hold data are marked, so that Helm never deletes them. */
  async mergeRenders([first, second]: [KubeObject[], KubeObject[]], options: MergeOptions): Promise<Retention> {
    await this.readLive(first);
    const retention = await this.retainValues(first, findGeneratedFields(first, second), options);
    // An object's name may be among the retained values.
    await this.readLive(retention.objects);
    const objects = retention.objects.map((object) =>
      DATA_KINDS.includes(object.kind) || this.mayHoldGeneratedValue(object)
        ? withKeepPolicy(withoutHookDeletion(object))
        : object,
    );
    return { ...retention, objects };
  }

  /** Gives each of `fields` its current value, and marks the Secrets that hold one, so that no prune deletes them. */
  async retainValues(
    rendered: KubeObject[],
    fields: GeneratedField[],
    { retainsMetadata, credentials = [] }: MergeOptions,
  ): Promise<Retention> {
    const format1Ref = getFormat1SecretRef(this.release.name);
    await this.readLive([...fields.map(({ object }) => object), format1Ref]);
    const hasGeneratedName = (object: KubeObject): boolean =>
      fields.some((field) => field.object === object && field.path.join(".") === "metadata.name");
    const getCurrentValue = (field: GeneratedField): unknown =>
      omitEmpty(getFieldValue(field, this.getLive(field.object))) ??
      omitEmpty(getFieldValue(field, this.findObject(this.storedObjects, field.object))) ??
      getFormat1Value(this.getLive(format1Ref), field, hasGeneratedName(field.object));
    const deployedCredentials = this.deployed && listCredentials(this.deployed.values);
    const hasNewCredential = credentials.some((value) => deployedCredentials?.includes(value) === false);
    const retention = retainGeneratedValues(rendered, fields, {
      getCurrentValue,
      retainsMetadata,
      hasNewCredential,
      now: Date.now(),
    });
    const isGeneratedSecret = (index: number): boolean =>
      fields.some(({ object, path }) => object === rendered[index] && object.kind === "Secret" && path[0] === "data");
    const objects = retention.objects.map((object, index) =>
      isGeneratedSecret(index) ? withKeepPolicy(object) : object,
    );
    return { ...retention, objects };
  }

  private findObject(objects: KubeObject[], ref: ObjectRef): KubeObject | undefined {
    return objects.find((object) => this.getKey(object) === this.getKey(ref));
  }

  /** A version of a kind can be removed from the API while the object remains. */
  private getLiveKey(ref: ObjectRef): string {
    return `${ref.apiVersion} ${this.getKey(ref)}`;
  }

  private withNamespace(ref: ObjectRef): ObjectRef {
    return { ...ref, metadata: { ...ref.metadata, namespace: ref.metadata.namespace || this.release.namespace } };
  }
}

/** An empty string is the placeholder of a disabled feature, and must not replace a generated password. */
const omitEmpty = (value: unknown): unknown => (value === "" ? undefined : value);

/** Helm deletes a hook before each run, whatever its resource policy, unless it has another delete policy. */
function withoutHookDeletion(object: KubeObject): KubeObject {
  if (!isHook(object) || !DATA_KINDS.includes(object.kind)) return object;
  const annotations = { ...object.metadata.annotations, "helm.sh/hook-delete-policy": "never" };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
