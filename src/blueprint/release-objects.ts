import { isPlainObject, mapValues, omit, uniq } from "es-toolkit";
import { toMirroredImage } from "../artifacts/catalog.ts";
import { toFullReference } from "../artifacts/image-reference.ts";
import type { Arch } from "../artifacts/types.ts";
import type { Patch, Spec } from "../spec/index.ts";
import { computeSha256 } from "../util/checksum.ts";
import { HawserError, withErrorContext } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";
import { getObjectKey, withManagedLabel } from "./objects.ts";
import { applyPatches } from "./patch.ts";
import type { ExpandedReleases, Release, ReleaseRef } from "./release.ts";
import type { Facts } from "./types.ts";

/** Names the release that an object came from. */
export const RELEASE_LABEL = "hawser.io/release";

/** Deleting one of these deletes users' data. */
export const DATA_KINDS = ["Namespace", "CustomResourceDefinition", "PersistentVolume", "PersistentVolumeClaim"];

const RESOURCE_POLICY = "helm.sh/resource-policy";
/** Helm adds it for a post-renderer, and removes it afterwards. */
const TEMPLATE_ANNOTATION = "postrenderer.helm.sh/postrender-filename";

const BUILT_IN_NAMESPACES = ["default", "kube-system", "kube-public", "kube-node-lease"];
const CLUSTER_SCOPED = new RegExp(
  `^(${[
    "Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|ClusterRole(Binding)?|ClusterTrustBundle",
    "(Storage|Ingress|Priority|Runtime|Device|VolumeAttributes)Class|CSI(Driver|Node)|ServiceCIDR",
    "(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)|FlowSchema|PriorityLevelConfiguration",
  ].join("|")})$`,
);

export interface ReleaseContent {
  release: Release;
  /** Applied by Hawser. */
  objects: KubeObject[];
  /** Applied by Helm. */
  chartObjects: KubeObject[];
  images: string[];
}

/** Returns the objects and images of each release that has been expanded. */
export function buildReleaseContents(
  spec: Spec,
  releases: Release[],
  { releases: expansions = {}, charts = {} }: ExpandedReleases,
): ReleaseContent[] {
  const isClusterScoped = createScopeCheck([...Object.values(expansions), ...Object.values(charts)].flat());
  return releases.flatMap((release) => {
    const expanded = Object.hasOwn(expansions, release.name) && expansions[release.name];
    if (!expanded) return [];
    const chartObjects = Object.hasOwn(charts, release.name) ? charts[release.name] : undefined;
    const patches = release.patches.filter((patch) => !chartObjects || hasPatchTarget(expanded, patch));
    try {
      const objects = applyPatches(expanded.map(withoutExpiry), patches).map((object) =>
        withReleaseMetadata(
          withHashedJobName(withReleaseImages(spec, release, object)),
          release,
          isClusterScoped(object),
        ),
      );
      const images = listImages([...objects, ...(chartObjects ?? []).filter((object) => !isTestHook(object))]);
      return [{ release, objects, chartObjects: chartObjects ?? [], images }];
    } catch (error) {
      throw withErrorContext(release.name, error);
    }
  });
}

/** Applies an add-on's patches, image registry and labels to what its chart's templates render. */
export function buildChartObjects(
  spec: Spec,
  release: Release,
  definitions: KubeObject[],
  rendered: KubeObject[],
): KubeObject[] {
  const isClusterScoped = createScopeCheck([...definitions, ...rendered]);
  const patches = release.patches.filter((patch) => !hasPatchTarget(definitions, patch));
  const objects = rendered.map((object) => (isHook(object) ? object : withoutExpiry(object)));
  return applyPatches(objects, patches).map((object) =>
    withManagedLabel(withReleaseMetadata(withReleaseImages(spec, release, object), release, isClusterScoped(object))),
  );
}

/** Returns a chart's object as Helm applies it. */
export function withHelmMetadata(object: KubeObject, { name, namespace }: ReleaseRef): KubeObject {
  const labels = { ...object.metadata.labels, "app.kubernetes.io/managed-by": "Helm" };
  const annotations = {
    ...omit(object.metadata.annotations ?? {}, [TEMPLATE_ANNOTATION]),
    "meta.helm.sh/release-name": name,
    "meta.helm.sh/release-namespace": namespace,
  };
  return { ...object, metadata: { ...object.metadata, labels, annotations } };
}

export function getHookEvents({ metadata }: KubeObject): string[] {
  return metadata.annotations?.["helm.sh/hook"]?.split(",").map((event) => event.trim().toLowerCase()) ?? [];
}

export const isHook = (object: KubeObject): boolean => getHookEvents(object).length > 0;

/** Only `helm test` runs it. */
export const isTestHook = (object: KubeObject): boolean =>
  isHook(object) && getHookEvents(object).every((event) => event.startsWith("test"));

export const hasKeepPolicy = ({ metadata }: KubeObject): boolean => metadata.annotations?.[RESOURCE_POLICY] === "keep";

export function withKeepPolicy(object: KubeObject): KubeObject {
  const annotations = { ...object.metadata.annotations, [RESOURCE_POLICY]: "keep" };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** Lists the images preloaded on every host. Kubelets pull other add-on images on demand. */
export function listStagedImages(contents: ReleaseContent[], { bundledImages = [] }: Facts, arch: Arch): string[] {
  const bundled = new Set(bundledImages.filter((image) => image.arch === arch).map(({ reference }) => reference));
  return contents.flatMap(({ release, images }) => images.filter((image) => release.essential || bundled.has(image)));
}

/** The add-on may have been removed from cluster.yaml, so this compares against the essential `releases`. */
export function isOfAddon({ metadata }: KubeObject, releases: Release[]): boolean {
  const releaseName = metadata.labels?.[RELEASE_LABEL];
  return releaseName !== undefined && !releases.some(({ name, essential }) => essential && name === releaseName);
}

/** Returns `componentObjects`, then the releases' namespaces and objects. Throws if an object is defined twice. */
export function withReleases(componentObjects: KubeObject[], contents: ReleaseContent[]): KubeObject[] {
  const owners = new Map(componentObjects.map((object) => [getObjectKey(object), "Hawser itself"]));
  for (const { release, objects, chartObjects } of contents) {
    for (const key of [...objects, ...chartObjects.filter((object) => !isHook(object))].map(getObjectKey)) {
      const owner = owners.get(key);
      if (owner) {
        throw new HawserError(`${release.name}: ${key} is already defined by ${owner}`, {
          fix: "Define it only once.",
        });
      }
      owners.set(key, release.name);
    }
  }
  const namespaces = uniq(contents.map(({ release }) => release.namespace))
    .filter((name) => !BUILT_IN_NAMESPACES.includes(name) && !owners.has(`Namespace/${name}`))
    .map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } }));
  return [...componentObjects, ...namespaces, ...contents.flatMap(({ objects }) => objects)];
}

function hasPatchTarget(objects: KubeObject[], { kind, name }: Patch): boolean {
  return objects.some((object) => object.kind === kind && object.metadata.name === name);
}

/** The scope of a custom resource comes from its definition among `objects`. */
function createScopeCheck(objects: KubeObject[]): (object: KubeObject) => boolean {
  const scopes = new Map(
    objects
      .filter(({ kind }) => kind === "CustomResourceDefinition")
      .map(({ spec }) => Object(spec))
      .map(({ group, names, scope }) => [`${group}/${names?.kind}`, scope === "Cluster"]),
  );
  return ({ apiVersion, kind }) => scopes.get(`${apiVersion.split("/")[0]}/${kind}`) ?? CLUSTER_SCOPED.test(kind);
}

function withReleaseImages(spec: Spec, { mirrorImages }: Release, object: KubeObject): KubeObject {
  return mirrorImages ? withImages(object, (image) => toRegistryImage(spec, image)) : object;
}

function listImages(objects: KubeObject[]): string[] {
  const images = new Set<string>();
  const collectImage = (image: string): string => {
    images.add(toFullReference(image));
    return image;
  };
  for (const object of objects) withImages(object, collectImage);
  return [...images];
}

function toRegistryImage(spec: Spec, image: string): string {
  const host = spec.artifacts.registry?.host;
  return !host || image.startsWith(`${host}/`) ? image : toMirroredImage(spec, toFullReference(image));
}

/** A finished Job is the only record that it has run. If it deleted itself, every `up` would run it again. */
function withoutExpiry(object: KubeObject): KubeObject {
  return object.kind === "Job" ? { ...object, spec: omit(Object(object.spec), ["ttlSecondsAfterFinished"]) } : object;
}

/** Outside a Helm release, an upgrade hook's name gets a hash of its spec: a Job is immutable, and is thus replaced. */
function withHashedJobName(object: KubeObject): KubeObject {
  const { name } = object.metadata;
  if (object.kind !== "Job" || !getHookEvents(object).some((event) => event.endsWith("-upgrade"))) return object;
  const digest = computeSha256(JSON.stringify(object.spec)).slice(0, 8);
  return { ...object, metadata: { ...object.metadata, name: `${name.slice(0, 54).replace(/[.-]+$/, "")}-${digest}` } };
}

function withReleaseMetadata(object: KubeObject, release: Release, hasClusterScope: boolean): KubeObject {
  const { namespace = release.namespace, ...metadata } = object.metadata;
  return {
    ...object,
    metadata: {
      ...metadata,
      ...(!hasClusterScope && { namespace: namespace || release.namespace }),
      labels: { ...metadata.labels, [RELEASE_LABEL]: release.name },
    },
  };
}

/** Applies `transform` to every container image, at any depth in `object`. */
function withImages(object: KubeObject, transform: (image: string) => string): KubeObject {
  const walk = (value: unknown, key: string): unknown => {
    if (Array.isArray(value)) return value.map((item) => walk(item, key));
    if (!isPlainObject(value)) return value;
    if (/^(c|initC)ontainers$/.test(key) && typeof value.image === "string") {
      return { ...value, image: transform(value.image) };
    }
    return mapValues(value, (item, name) => walk(item, String(name)));
  };
  return object.kind === "CustomResourceDefinition" ? object : (walk(object, "") as KubeObject);
}
