/** Policies that `why` can detect but does not evaluate, because kubectl would not apply them as they are. */
import { readFileSync, statSync } from "node:fs";
import { extname, join } from "node:path";
import { isPlainObject } from "es-toolkit";
import type { Path } from "../../spec/problem.ts";
import { listFilesRecursively } from "../../util/list-files.ts";
import { isPolicyKind } from "./foreign-policies.ts";
import { findMisspeltName } from "./misspelling.ts";

const MANIFEST_EXTENSIONS = [".yaml", ".yml", ".json"];
const TEMPLATE_NAME = /\.(ya?ml|json)\.(j2|jinja2?|tpl|tmpl|template|gotmpl|txt)$/i;
const POLICY_KIND_LINE = /^[ \t-]*"?kind"?: *["']?\w*NetworkPolicy\b/m;
const MAX_FILE_BYTES = 2 ** 20;

/** The path of the first policy within `value`, whatever the case of its keys. Aliases can make `value` cyclic. */
export function findNestedPolicy(value: unknown, visited = new Set<unknown>()): Path | undefined {
  if (typeof value !== "object" || value === null || visited.has(value)) return undefined;
  visited.add(value);
  const entries = Object.entries(value);
  const { kind, spec } = Object.fromEntries(entries.map(([key, item]) => [key.toLowerCase(), item]));
  if (typeof kind === "string" && isPolicyKind(kind) && isPlainObject(spec)) return [];
  for (const [key, item] of entries) {
    const path = findNestedPolicy(item, visited);
    if (path) return [Array.isArray(value) ? Number(key) : key, ...path];
  }
  return undefined;
}

/** Files below `root` that hold a policy, and have a misspelt extension, a template's, or none. */
export function listMisnamedPolicyFiles(root: string): string[] {
  if (!statSync(root).isDirectory()) return [];
  return listFilesRecursively(root)
    .filter(({ path, isDangling }) => !isDangling && isMisnamed(path))
    .map(({ path }) => join(root, path))
    .filter(mayHoldPolicy);
}

function isMisnamed(path: string): boolean {
  const extension = extname(path).toLowerCase();
  if (MANIFEST_EXTENSIONS.includes(extension) || extension.endsWith("~")) return false;
  return extension === "" || TEMPLATE_NAME.test(path) || Boolean(findMisspeltName(extension, MANIFEST_EXTENSIONS));
}

function mayHoldPolicy(path: string): boolean {
  try {
    return statSync(path).size <= MAX_FILE_BYTES && POLICY_KIND_LINE.test(readFileSync(path, "utf8"));
  } catch {
    // An unreadable file that is not named as a manifest, such as a private key, is not one.
    return false;
  }
}
