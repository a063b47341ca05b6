import { readdirSync, statSync } from "node:fs";
import { readText } from "../spec/load.ts";
import { type Tree, UnreadableError } from "../spec/read/tree.ts";
import { normalizeText, parseYamlTrees } from "../spec/read/yaml.ts";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import type { Draft } from "./draft.ts";
import { detectOtherKind, type ImportKind, KIND_NAMES } from "./kinds.ts";

export interface Source {
  file: string;
  text: string;
}

/** Reads a file, or standard input for `-`. */
export async function readSource(path: string): Promise<Source> {
  const file = path === "-" ? "<stdin>" : path;
  try {
    return { file, text: normalizeText(await readText(path, "Check the path.")) };
  } catch (error) {
    throw withSourceLocation(error, file);
  }
}

export function isDirectory(path: string): boolean {
  try {
    return path !== "-" && statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** The sorted entry names of `directory`, without hidden files. Empty if it is not a directory. */
export function listEntryNames(directory: string): string[] {
  try {
    const names = isDirectory(directory) ? readdirSync(directory) : [];
    return names.filter((name) => !name.startsWith(".")).sort();
  } catch (error) {
    throw new UsageError(`${directory} cannot be read: ${getErrorMessage(error)}`, { fix: "Check its permissions." });
  }
}

export function withSourceLocation(error: unknown, file: string, fix?: string): unknown {
  if (!(error instanceof UnreadableError)) return error;
  return new UsageError(`${[file, error.line].filter(Boolean).join(":")}: ${error.message}`, { fix: fix ?? error.fix });
}

/** The file's YAML or JSON documents. */
export function parseDocuments(source: Source, kind: ImportKind, draft: Draft): Tree[] {
  const { file, text } = source;
  try {
    const { trees, issues } = parseYamlTrees(text);
    for (const { message } of issues)
      draft.notes.push({ setting: "", file, message: `${message}; the last value is used`, importance: "normal" });
    return trees;
  } catch (error) {
    const detectedKind = detectOtherKind(text, kind);
    throw withSourceLocation(error, file, detectedKind && suggestCommand(detectedKind, file));
  }
}

/** The file's one document, which must be a mapping. An empty file yields an empty mapping. */
export function parseMapping(source: Source, kind: ImportKind, draft: Draft): { value: Map<string, Tree> } {
  const [{ value } = { value: new Map<string, Tree>() }, second] = parseDocuments(source, kind, draft);
  if (second) throw createWrongKindError(source, kind, `a second YAML document starts on line ${second.line}`);
  if (!(value instanceof Map)) throw createWrongKindError(source, kind, "the document is not a mapping of settings");
  return { value };
}

export function createWrongKindError(
  { file, text }: Source,
  kind: ImportKind,
  reason: string,
  fix?: string,
): UsageError {
  const detectedKind = detectOtherKind(text, kind);
  return new UsageError(`${file} is not ${KIND_NAMES[kind]}: ${text.trim() ? reason : "the input is empty"}`, {
    fix: detectedKind ? suggestCommand(detectedKind, file) : (fix ?? "Check that it is the right file."),
  });
}

function suggestCommand(detectedKind: ImportKind | "hawser", file: string): string {
  return detectedKind === "hawser"
    ? `The file looks like Hawser's own cluster.yaml: try \`hawser validate -f ${file}\`.`
    : `The file looks like ${KIND_NAMES[detectedKind]}: try \`hawser import ${detectedKind} ${file}\`.`;
}

export function requireSinglePath(paths: string[], kind: ImportKind): string {
  const [path] = paths;
  if (path !== undefined && paths.length === 1) return path;
  throw new UsageError(`${kind} takes one file, not ${paths.length}`, { fix: `Name ${KIND_NAMES[kind]}.` });
}
