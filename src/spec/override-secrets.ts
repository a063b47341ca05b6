/** Secret references inside `overrides`, which has no schema to mark them. */
import { cloneDeepWith, isPlainObject } from "es-toolkit";
import type { Path } from "./problem.ts";
import type { SecretRef } from "./types.ts";

export type SecretResolver = (reference: SecretRef) => string;

export function hasReferenceForm(value: unknown): value is SecretRef {
  return isPlainObject(value) && Object.keys(value).length === 1 && typeof (value.env ?? value.file) === "string";
}

/** The variable's name must be in upper case, since `{ env: prod }` is more likely a label. */
export function isSecretReference(value: unknown): value is SecretRef {
  return hasReferenceForm(value) && ("file" in value || /^[A-Z_][A-Z\d_]*$/.test(value.env));
}

/** Whether `path` is below `overrides` or `nodes[].overrides`. */
export function isOverridePath(path: Path): boolean {
  return path[path[0] === "nodes" ? 2 : 0] === "overrides";
}

export function listSecretReferences(value: unknown, path: Path = []): { path: Path; reference: SecretRef }[] {
  if (isSecretReference(value)) return [{ path, reference: value }];
  if (typeof value !== "object" || value === null) return [];
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  return entries.flatMap(([key, item]) => listSecretReferences(item, [...path, key]));
}

export function hasSecretReferences(...values: unknown[]): boolean {
  return listSecretReferences(values).length > 0;
}

/** Returns a copy of `settings` in which each secret reference is replaced by its value. */
export function resolveSecrets(settings: Record<string, unknown>, resolve: SecretResolver): Record<string, unknown> {
  return cloneDeepWith(settings, (value) =>
    value !== settings && isSecretReference(value) ? resolve(value) : undefined,
  );
}
