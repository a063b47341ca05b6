/** Files of Kubernetes-style documents, each with a `kind`. */
import { join } from "node:path";
import type { Tree } from "../spec/read/tree.ts";
import type { Draft } from "./draft.ts";
import type { ImportKind } from "./kinds.ts";
import { Setting } from "./setting.ts";
import { isDirectory, listEntryNames, parseDocuments, readSource, type Source } from "./source.ts";

export interface Manifest {
  kind: string;
  name: string;
  /** Nothing is listed as unread until `getManifestSpec` opens it. */
  root: Setting;
}

/** Reads each file, and the YAML and JSON files of each directory. */
export async function readSources(paths: string[]): Promise<Source[]> {
  const listManifestFiles = (path: string): string[] =>
    listEntryNames(path).flatMap((name) => (/\.(ya?ml|json)$/i.test(name) ? join(path, name) : []));
  const sources: Source[] = [];
  for (const file of paths.flatMap((path) => (isDirectory(path) ? listManifestFiles(path) : path)))
    sources.push(await readSource(file));
  return sources;
}

export function parseManifests(source: Source, kind: ImportKind, draft: Draft): Manifest[] {
  return parseDocuments(source, kind, draft)
    .flatMap(unwrapList)
    .map((tree) => toManifest(tree, source.file, draft));
}

/** `kubectl get -o yaml` puts its objects in a List. */
function unwrapList(tree: Tree): Tree[] {
  const items = tree.value instanceof Map ? tree.value.get("items")?.value : tree.value;
  return Array.isArray(items) ? items : [tree];
}

function toManifest(tree: Tree, file: string, draft: Draft): Manifest {
  const detached = new Setting(tree, [], { notes: [] });
  const [kind, name] = [getRawText(detached, "kind"), getRawText(detached, "metadata", "name")];
  return { kind, name, root: new Setting(tree, [kind || "document"], { file, notes: draft.notes }) };
}

/** Returns the source text at `keys`, placeholders included, for matching references between objects. */
export function getRawText(setting: Setting, ...keys: string[]): string {
  const { value, source } = setting.get(...keys).tree;
  return typeof value === "object" ? "" : (source ?? String(value));
}

export function getManifestSpec(manifest: Manifest | undefined, draft: Draft): Setting {
  const { tree = { value: null }, path = [], origin = {} } = manifest?.root.get("spec") ?? {};
  return draft.open(tree, origin, path);
}
