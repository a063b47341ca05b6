/** Classifies and validates one YAML document. A skipped policy would turn "denied" into "allowed". */
import type { V1PodTemplateSpec } from "@kubernetes/client-node";
import { isPlainObject } from "es-toolkit";
import { FieldError, withoutNulls } from "../../addons/manifest.ts";
import { formatPath, type Path, quoteValue } from "../../spec/problem.ts";
import { type ForeignPolicy, isClusterScopedPolicyKind, isPolicyKind } from "./foreign-policies.ts";
import { findMisspeltName } from "./misspelling.ts";
import { foreignPolicySchema, KINDS, type KindInfo } from "./object-schemas.ts";
import { findNestedPolicy } from "./unread-policies.ts";

export interface Manifest {
  apiVersion?: string;
  kind?: string;
  metadata?: { name?: string; generateName?: string; namespace?: string; annotations?: Record<string, string> };
  spec?: { replicas?: number; template?: V1PodTemplateSpec; jobTemplate?: Manifest };
}

interface NativeObject {
  id: string;
  object: Manifest;
  /** False if several objects can have this `id`: those with a generated name, and Helm's hooks. */
  isUnique: boolean;
}

export type ParsedObject = NativeObject | { foreignPolicy: ForeignPolicy } | { nestedPolicyPath: Path };

const INVALID_OBJECT_FIX = "The API server would refuse this object. Correct it.";
const NOT_A_MANIFEST_FIX = "Replace it with the manifest, rendered and decrypted, or move it out of the directory.";
const SOPS_PREFIX = "ENC[";
/** The one key that YAML finds in a saved error message, or in a line of a template. */
const NOT_A_MANIFEST_KEY = /^(error\b|[45]\d\d$|\{)/i;

/** Returns the objects that `why` reads. `path` locates `document` within a list. Throws `FieldError`. */
export function parseObjects(document: unknown, defaultNamespace: string, path: Path = []): ParsedObject[] {
  const createError = (message: string, ...keys: string[]): FieldError =>
    new FieldError(message, [...path, ...keys], INVALID_OBJECT_FIX);
  if (Array.isArray(document))
    return document.flatMap((item, index) => parseObjects(item, defaultNamespace, [...path, index]));
  if (!isPlainObject(document)) {
    // Another tool's list may hold scalars.
    const isIgnored = document === null || (path.length > 0 && !path.includes("items"));
    if (isIgnored && !/apiVersion/i.test(String(document))) return [];
    throw new FieldError("the document is not a mapping", path, NOT_A_MANIFEST_FIX);
  }
  if (isErrorOrTemplate(document))
    throw new FieldError("the document is an error message or a template", path, NOT_A_MANIFEST_FIX);
  if (String(document.kind).startsWith(SOPS_PREFIX))
    throw new FieldError("the document is encrypted by SOPS", path, NOT_A_MANIFEST_FIX);
  const skipDocument = (): ParsedObject[] => {
    const nestedPath = findNestedPolicy(document);
    return nestedPath ? [{ nestedPolicyPath: [...path, ...nestedPath] }] : [];
  };
  const { apiVersion, kind, metadata, spec, items } = document;
  const isList =
    typeof kind === "string"
      ? kind === "List" || (kind.endsWith("List") && !metadata?.name && !spec)
      : Array.isArray(items);
  if (isList || (Array.isArray(items) && !spec)) {
    if (items !== null && !Array.isArray(items)) throw createError(`this ${kind} has no list of items`);
    if (items === null) return skipDocument();
    // The API server's own lists leave the kind out of their items.
    const itemType = { apiVersion, kind: String(kind ?? "").replace(/List$/, "") };
    return items.flatMap((item: unknown, index: number) =>
      parseObjects(isPlainObject(item) ? { ...itemType, ...item } : item, defaultNamespace, [...path, "items", index]),
    );
  }
  const missingKey = ["apiVersion", "kind"].find((key) => typeof document[key] !== "string" || !document[key]);
  if (missingKey) {
    // A directory of manifests also holds other YAML, such as a chart's values.
    const isObject = (metadata && spec) || ((apiVersion || kind) && (metadata || spec));
    if (isObject) throw createError(`the object has no ${missingKey}`);
    return skipDocument();
  }

  const kindInfo = KINDS.get(kind);
  if (kindInfo && kindInfo.apiVersion === apiVersion) return [parseObject(document, kindInfo, defaultNamespace, path)];
  if (!isBuiltInGroup(apiVersion, kind)) {
    // With both its group and its kind misspelt, a policy is recognized by its fields.
    const hasPolicyFields = (spec?.policyTypes || spec?.endpointSelector) && !kind.startsWith("Staged");
    if (!isPolicyKind(kind) && !hasPolicyFields) return skipDocument();
    const foreignKind = { apiVersion, schema: foreignPolicySchema, isClusterScoped: isClusterScopedPolicyKind(kind) };
    const { name = "", namespace } = parseObject(document, foreignKind, defaultNamespace, path).object.metadata ?? {};
    return [{ foreignPolicy: { apiVersion, kind, name, namespace } }];
  }
  if (kindInfo)
    throw createError(
      `the apiVersion of ${kind} is ${kindInfo.apiVersion}, not ${quoteValue(apiVersion)}`,
      "apiVersion",
    );
  const isPolicy = isPolicyKind(kind) || spec?.podSelector || spec?.policyTypes;
  const intendedKind = isPolicy ? "NetworkPolicy" : findMisspeltName(kind, [...KINDS.keys(), "List"]);
  if (!intendedKind) return skipDocument();
  throw createError(`${apiVersion} has no kind ${quoteValue(kind)}; did you mean ${intendedKind}?`, "kind");
}

function isErrorOrTemplate(document: Record<string, unknown>): boolean {
  const [key = "", ...otherKeys] = Object.keys(document);
  if (otherKeys.length === 0) return NOT_A_MANIFEST_KEY.test(key) && !isPlainObject(document[key]);
  return document.kind === "Status" && document.status === "Failure";
}

/** Omitting such a label, as other null fields are omitted, would make its selector match more pods. */
function findNullLabel(value: unknown, path: Path): Path | undefined {
  if (value === null) return path.at(-2) === "matchLabels" ? path : undefined;
  if (typeof value !== "object") return undefined;
  return Object.entries(value)
    .map(([key, item]) => findNullLabel(item, [...path, Array.isArray(value) ? Number(key) : key]))
    .find(Boolean);
}

/** A custom resource's group has a dot. A misspelt networking.k8s.io counts as built in. */
function isBuiltInGroup(apiVersion: string, kind: string): boolean {
  const [group = ""] = apiVersion.split("/");
  if (!group.includes(".") || findMisspeltName(group, ["networking.k8s.io"])) return true;
  return kind === "NetworkPolicy" && /k8s|kubernetes/.test(group);
}

function parseObject(document: object, kindInfo: KindInfo, defaultNamespace: string, path: Path): NativeObject {
  const object = withoutNulls(document) as Manifest;
  const { kind, metadata } = object;
  const name = metadata?.name ?? String(metadata?.generateName ?? "").replace(/-$/, "");
  const namespace = kindInfo.isClusterScoped ? undefined : metadata?.namespace || defaultNamespace;
  const id = `${kind} ${[namespace, name].filter((part) => typeof part === "string").join("/")}`;
  const [issue] = kindInfo.schema.safeParse(object).error?.issues ?? [];
  if (issue) {
    const issuePath = issue.path as Path;
    const unknownKeys = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
    const message = [id, formatPath(issuePath), issue.message].filter(Boolean).join(": ");
    throw new FieldError(message, [...path, ...issuePath, ...unknownKeys], INVALID_OBJECT_FIX);
  }
  const nullLabelPath = kindInfo === KINDS.get("NetworkPolicy") && findNullLabel(Object(document).spec, ["spec"]);
  if (nullLabelPath) {
    const message = `${id}: ${formatPath(nullLabelPath)}: the label has no value`;
    throw new FieldError(message, [...path, ...nullLabelPath], 'Write its value, or "" for an empty one.');
  }
  if (!name) throw new FieldError(`this ${kind} has no metadata.name`, path, INVALID_OBJECT_FIX);
  const isUnique = metadata?.name !== undefined && !Object.hasOwn(metadata.annotations ?? {}, "helm.sh/hook");
  return { id, isUnique, object: { ...object, metadata: { ...metadata, name, namespace } } };
}
