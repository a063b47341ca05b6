import { isPlainObject, mapValues, omit, omitBy } from "es-toolkit";
import { type Document, isMap, isNode, isSeq, LineCounter, parseAllDocuments, type ScalarTag } from "yaml";
import type { Path } from "../spec/problem.ts";
import { redactYamlMessage } from "../spec/read/yaml.ts";
import { getErrorMessage, UsageError, withErrorContext } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";

const createScalarTag = (type: string, test: RegExp, resolve: ScalarTag["resolve"]): ScalarTag => ({
  tag: `tag:yaml.org,2002:${type}`,
  default: true,
  test,
  resolve,
});

/** Where kubectl's parser differs from YAML 1.2: `defaultMode: 0644` is octal, and `yes` is true. */
const KUBECTL_SCALARS = [
  createScalarTag("int", /^0[0-7]+$/, (text) => Number.parseInt(text, 8)),
  createScalarTag("bool", /^(y|Y|yes|Yes|YES|on|On|ON)$/, () => true),
  createScalarTag("bool", /^(n|N|no|No|NO|off|Off|OFF)$/, () => false),
];

/** The limit on the expansions of one anchor, weighted by the aliases inside it. */
const MAX_ALIAS_COUNT = 1000;

/** What `kubectl get -o yaml` adds, and the API server would reject or never return. */
const SERVER_METADATA = ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"];

/** A copy of the whole object, in which a Secret's values would be shown. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export class DuplicateKeyError extends UsageError {
  constructor(sourceName: string, line: number) {
    super(`${sourceName}:${line}: Map keys must be unique`, { fix: "Keep one, or put a line of --- between objects." });
  }
}

/** The objects in YAML or JSON text. A duplicate key is most often a missing `---`, but charts rely on the last. */
export function parseManifest(text: string, sourceName: string, options: { uniqueKeys: boolean }): KubeObject[] {
  return readDocuments(text, sourceName, options, extractObjects);
}

/** Thrown by the `read` of `readDocuments`, which then reports the line of `path`. */
export class FieldError extends UsageError {
  readonly path: Path;

  constructor(message: string, path: Path, fix: string) {
    super(message, { fix });
    this.path = path;
  }
}

/** The offset of the last key or item of `path` that exists below `node`. */
function findOffset(node: unknown, [key, ...rest]: Path): number | undefined {
  const pair = isMap(node) ? node.items.find((item) => String(item.key) === key) : undefined;
  const child = isSeq(node) ? node.items[Number(key)] : pair?.key;
  return isNode(child) ? (findOffset(pair ? pair.value : child, rest) ?? child.range?.[0]) : undefined;
}

/** Reads each document as kubectl would. An error of `read` is prefixed with `sourceName` and the line number. */
export function readDocuments<T>(
  text: string,
  sourceName: string,
  { uniqueKeys }: { uniqueKeys: boolean },
  read: (document: unknown) => T[],
): T[] {
  if (text.includes("\0")) throw new UsageError(`${sourceName} is not UTF-8 text`, { fix: "Save it as UTF-8." });
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, {
    schema: "core",
    customTags: (tags) => [...KUBECTL_SCALARS, ...tags],
    merge: true,
    uniqueKeys,
    lineCounter,
    // The excerpt that comes with a pretty error could be a Secret's.
    prettyErrors: false,
    logLevel: "error",
  });
  return [...documents].flatMap((document) => {
    const [error] = document.errors;
    const { line } = lineCounter.linePos(error?.pos[0] ?? document.contents?.range[0] ?? 0);
    if (error?.code === "DUPLICATE_KEY") throw new DuplicateKeyError(sourceName, line);
    if (error)
      throw new UsageError(`${sourceName}:${line}: ${redactYamlMessage(error.message)}`, { fix: "Correct the YAML." });
    try {
      return read(toValue(document));
    } catch (cause) {
      const offset = cause instanceof FieldError ? findOffset(document.contents, cause.path) : undefined;
      throw withErrorContext(`${sourceName}:${offset === undefined ? line : lineCounter.linePos(offset).line}`, cause);
    }
  });
}

/** An unquoted secret that starts with `*` is an alias, which the library's error would quote. */
function toValue(document: Document): unknown {
  try {
    return document.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
  } catch (error) {
    throw new UsageError(redactYamlMessage(getErrorMessage(error)), {
      fix: "Define the anchor first, or put a value that starts with * in quotes.",
    });
  }
}

/** One document as objects that can be applied, and compared with what the API server stores. */
export function extractObjects(document: unknown): KubeObject[] {
  if (document === null) return [];
  const { apiVersion, kind, metadata, items } = Object(document);
  if (kind === "Kustomization") {
    throw new UsageError("Hawser does not run Kustomize", { fix: "Name the output of `kubectl kustomize` instead." });
  }
  if (String(kind).endsWith("List") && !metadata?.name && items !== undefined)
    return [items ?? []].flat().flatMap(extractObjects);
  const [missingField] = Object.entries({ apiVersion, kind, "metadata.name": metadata?.name }).filter(
    ([, value]) => typeof value !== "string" || value === "",
  );
  if (missingField) {
    throw new UsageError(`the document is not a Kubernetes object: ${missingField[0]} is missing`, {
      fix: "Every document needs apiVersion, kind and metadata.name, each as a string.",
    });
  }
  const annotations = metadata.annotations && omit(metadata.annotations, [LAST_APPLIED]);
  const object = {
    ...omit(Object(document), ["status"]),
    metadata: { ...omit(metadata, SERVER_METADATA), ...(annotations && { annotations }) },
  };
  return [withEncodedData(withoutNulls(object) as KubeObject)];
}

export function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isPlainObject(value)) return value;
  return mapValues(
    omitBy(value, (item) => item === null),
    withoutNulls,
  );
}

/** The API server stores only `data`, so `stringData` would look changed on every run. */
function withEncodedData(object: KubeObject): KubeObject {
  const { stringData, ...rest } = object;
  if (object.kind !== "Secret" || !isPlainObject(stringData)) return object;
  const encoded = mapValues(stringData, (text, key) => {
    if (typeof text === "string") return Buffer.from(text).toString("base64");
    throw new UsageError(`stringData.${String(key)} is not a string`, { fix: "Put its value in quotes." });
  });
  return { ...rest, data: { ...Object(object.data), ...encoded } };
}
