import type { V1Node, V1Pod, V1PodTemplateSpec, V1Service } from "@kubernetes/client-node";
import { isEqual } from "es-toolkit";
import { type Content, decodeText, readContent } from "../../addons/content.ts";
import { DuplicateKeyError, readDocuments } from "../../addons/manifest.ts";
import { toNodeInfo } from "../../blueprint/node-info.ts";
import { type PolicyObject, toNamespace, toPolicy } from "../../policy/model.ts";
import { readText } from "../../spec/load.ts";
import { formatPath } from "../../spec/problem.ts";
import { getErrorMessage, HawserError, UsageError } from "../../util/errors.ts";
import { getControllerLabels } from "./controller-labels.ts";
import { type Manifest, type ParsedObject, parseObjects } from "./documents.ts";
import { findAmbiguousKeyLine } from "./duplicate-keys.ts";
import type { ForeignPolicy } from "./foreign-policies.ts";
import { type Inventory, indexByName, type Replica, toReplica, toService } from "./inventory.ts";
import { WORKLOAD_KINDS } from "./object-schemas.ts";
import { listMisnamedPolicyFiles } from "./unread-policies.ts";

/** Reads a file, or a directory recursively: what is to be applied, or the output of `kubectl get`. */
export function loadManifestInventory(path: string, namespace = "default"): Inventory {
  const inventory = buildInventory(readManifestTexts(path), path, namespace);
  const misnamedFiles = listMisnamedPolicyFiles(path).map(
    (file) => `${file} holds a policy, and is not read: its name does not end in .yaml, .yml or .json.`,
  );
  return { ...inventory, unreadPolicies: [...(inventory.unreadPolicies ?? []), ...misnamedFiles] };
}

/** Reads standard input, as from `helm template`. */
export async function loadInputInventory(namespace = "default"): Promise<Inventory> {
  const path = "<stdin>";
  const text = await readText("-", "").catch((cause: unknown) => {
    throw new UsageError(`${path}: ${getErrorMessage(cause)}`, {
      fix: "Save the manifests in a file, and name it.",
      cause,
    });
  });
  return buildInventory([{ path, text }], path, namespace);
}

function buildInventory(texts: { path: string; text: string }[], path: string, namespace: string): Inventory {
  const notes = new Set<string>();
  const objects = new Map<string, { object: Manifest; file: string }>();
  const foreignPolicies: ForeignPolicy[] = [];
  const unreadPolicies: string[] = [];

  const addObject = (parsed: ParsedObject, file: string): void => {
    if ("nestedPolicyPath" in parsed) {
      const location = formatPath(parsed.nestedPolicyPath) || "the top level";
      unreadPolicies.push(`${file} has a policy at ${location} that is not read. Check its indentation and keys.`);
      return;
    }
    if ("foreignPolicy" in parsed) {
      foreignPolicies.push(parsed.foreignPolicy);
      return;
    }
    const { object } = parsed;
    const id = parsed.isUnique ? parsed.id : `${parsed.id} ${objects.size}`;
    const previous = objects.get(id);
    if (previous && !isEqual(previous.object, object)) {
      throw new UsageError(`${id} is also defined, differently, in ${previous.file}`, {
        fix: "Name a directory that contains each object once.",
      });
    }
    objects.set(id, { object, file });
  };

  for (const { path: file, text } of texts) {
    try {
      // kubectl's parser also ends a line at a carriage return.
      readManifestDocuments(text.replace(/\r\n?/g, "\n"), file, (document) =>
        parseObjects(document, namespace).map((parsed) => addObject(parsed, file)),
      );
    } catch (cause) {
      const fix = cause instanceof HawserError ? cause.fix : undefined;
      throw new UsageError(getErrorMessage(cause), { fix, cause });
    }
  }

  const listByKind = <T>(...kinds: string[]): T[] =>
    [...objects.values()].flatMap(({ object }) => (kinds.includes(object.kind ?? "") ? (object as T) : []));
  const pods = listByKind<V1Pod>("Pod").map(toReplica);
  const running = new Set(pods.map(({ namespace, workload }) => `${namespace}/${workload}`));
  const planned = listByKind<Manifest>(...WORKLOAD_KINDS.keys()).filter(
    ({ metadata }) => !running.has(`${metadata?.namespace}/${metadata?.name}`),
  );
  for (const [name, workloads] of Map.groupBy(planned, ({ metadata }) => `${metadata?.namespace}/${metadata?.name}`)) {
    const kinds = workloads.map(({ kind }) => `a ${kind}`);
    if (kinds.length > 1) notes.add(`${name} is ${kinds.join(" and ")}, and matches the pods of each.`);
  }
  const policies = listByKind<PolicyObject>("NetworkPolicy").map(toPolicy);
  if (policies.length === 0) notes.add(`${path} holds no NetworkPolicy.`);
  return {
    pods: [...pods, ...planned.flatMap(buildReplicas)],
    policies,
    namespaces: indexByName(listByKind<object>("Namespace").map(toNamespace)),
    services: listByKind<V1Service>("Service").map(toService),
    nodes: listByKind<V1Node>("Node").map(toNodeInfo),
    foreignPolicies,
    readFailures: [],
    unreadPolicies,
    defaultNamespace: namespace,
    notes: [...notes],
  };
}

/** Parses `text` again only if it repeats a key, since parsing dominates the run time. */
function readManifestDocuments(text: string, file: string, read: (document: unknown) => unknown[]): void {
  let readCount = 0;
  try {
    readDocuments(text, file, { uniqueKeys: true }, (document) => {
      readCount++;
      return read(document);
    });
  } catch (error) {
    if (!(error instanceof DuplicateKeyError)) throw error;
    const line = findAmbiguousKeyLine(text);
    if (line !== undefined) throw new DuplicateKeyError(file, line);
    readDocuments(text, file, { uniqueKeys: false }, (document) => (readCount-- > 0 ? [] : read(document)));
  }
}

function readManifestTexts(path: string): { path: string; text: string }[] {
  const { isChart, files } = readManifestContent(path);
  if (isChart || files.some((file) => /(^|[/\\])kustomization\.ya?ml$/.test(file.path))) {
    const command = isChart ? "helm template" : "kubectl kustomize";
    throw new UsageError(`${path} holds the input of \`${command}\`, which may change names and labels.`, {
      fix: "Write that command's output to a file, and name the file.",
    });
  }
  return files.map((file) => ({ path: file.path, text: decodeText(file) }));
}

function readManifestContent(path: string): Content {
  try {
    return readContent(path);
  } catch (cause) {
    throw new UsageError(getErrorMessage(cause), {
      fix: "Name the file or directory that contains the manifests.",
      cause,
    });
  }
}

function getPodTemplate({ spec }: Manifest): V1PodTemplateSpec | undefined {
  return (spec?.jobTemplate?.spec ?? spec)?.template;
}

/** At least two, so that a question from a workload to itself is about two of its pods. */
function buildReplicas(workload: Manifest): Replica[] {
  const template = getPodTemplate(workload);
  const controllerLabels = getControllerLabels(workload.kind, workload.metadata?.name, workload.spec?.replicas);
  return (controllerLabels.length > 1 ? controllerLabels : [...controllerLabels, ...controllerLabels]).map((labels) => {
    const metadata = { ...workload.metadata, labels: { ...labels, ...template?.metadata?.labels } };
    return toReplica({ metadata, spec: template?.spec });
  });
}
