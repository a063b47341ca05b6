/** Which of a Spec's values are defaults, so that an existing cluster can keep the ones that it was created with. */
import { cloneDeep, isEqual, pickBy } from "es-toolkit";
import { get, set, unset } from "es-toolkit/compat";
import { clusterSchema, completeSpec, type Spec } from "./schema.ts";
import { getShape, type Shape } from "./shape.ts";

/** Values by dotted path. */
export type Defaults = Record<string, unknown>;

/** Connection and download settings, which must be known before any host can be queried. */
const OPERATOR_SECTIONS = ["apiVersion", "ssh", "artifacts"];
const DERIVED_PATHS = [
  ...["kubernetes.version", "network.kubeProxy", "network.backend", "network.port", "network.vni"],
  ...["network.nodePrefix", "dns.address"],
];

interface Origin {
  /** The default value of each omitted field. */
  omitted: Defaults;
  /** The patch release selected for a minor-only `kubernetes.version`. */
  catalogPatch?: string;
}

/** Outside the Spec, which stays plain data. Its sections are keys too, so `{ ...spec }` has the same origin. */
const origins = new WeakMap<object, Origin>();

const listKeys = (spec: Spec): object[] => [spec, spec.kubernetes, spec.network, spec.upgrade, spec.backup];

function listDefaults(shape: Shape, prefix: string): [string, unknown][] {
  if (shape.kind !== "object") return shape.default === undefined ? [] : [[prefix.slice(0, -1), shape.default]];
  return [...shape.fields].flatMap(([key, field]) =>
    OPERATOR_SECTIONS.includes(prefix + key) ? [] : listDefaults(field, `${prefix}${key}.`),
  );
}

/** Every default that is the same for all clusters. */
export function getStaticDefaults(): Defaults {
  return Object.fromEntries(listDefaults(getShape(clusterSchema), ""));
}

/** Marks the values of `spec` that `input`, from which it was parsed, does not set. */
export function markDefaults(spec: Spec, input: unknown): Spec {
  const paths = [...Object.keys(getStaticDefaults()), ...DERIVED_PATHS];
  const omitted = paths.filter((path) => get(input, path) === undefined && get(spec, path) !== undefined);
  const isMinorOnly = /^v?\d+\.\d+$/i.test(String(get(input, "kubernetes.version")));
  const origin: Origin = {
    omitted: Object.fromEntries(omitted.map((path) => [path, cloneDeep(get(spec, path))])),
    catalogPatch: isMinorOnly ? spec.kubernetes.version : undefined,
  };
  for (const key of listKeys(spec)) origins.set(key, origin);
  return spec;
}

function getOrigin(spec: Spec): Origin | undefined {
  return listKeys(spec)
    .map((key) => origins.get(key))
    .find(Boolean);
}

/** A value that the caller changed after parsing counts as explicitly set. */
export function getOmittedFields(spec: Spec): Defaults {
  return pickBy(getOrigin(spec)?.omitted ?? {}, (value, path) => isEqual(get(spec, path), value));
}

/** Whether `kubernetes.version` was written as a minor alone. */
export function hasCatalogPatch(spec: Spec): boolean {
  return getOrigin(spec)?.catalogPatch === spec.kubernetes.version;
}

/** The Spec of the same file with `defaults` and the Kubernetes release `version`. Derived values are recomputed. */
export function applyDefaults(spec: Spec, defaults: Defaults, version: string): Spec {
  const omitted = Object.entries(getOmittedFields(spec));
  const hasSameDefaults = omitted.every(([path, value]) => isEqual(defaults[path] ?? value, value));
  if (hasSameDefaults && version === spec.kubernetes.version) return spec;
  const input = JSON.parse(JSON.stringify(spec));
  for (const [path] of omitted) {
    if (path in defaults) set(input, path, defaults[path]);
    else unset(input, path);
  }
  set(input, "kubernetes.version", version);
  return completeSpec(clusterSchema.parse(input, { jitless: true }));
}
