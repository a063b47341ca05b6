import { readFile } from "node:fs/promises";
import { toMerged } from "es-toolkit";
import { parseAllDocuments } from "yaml";
import type { Release } from "../blueprint/release.ts";
import { isSecretValue } from "../spec/secret-values.ts";

/** The values, at any depth of a chart's `values`, whose keys are named like credentials. */
export function listCredentials(values: unknown): string[] {
  if (typeof values !== "object" || values === null) return [];
  return Object.entries(values).flatMap(([key, value]) =>
    isSecretValue(key, value) ? String(value) : listCredentials(value),
  );
}

/** The credentials that Helm receives: `values` overrides `valuesFiles`, and a later file an earlier one. */
export async function readCredentials({ values, valuesFiles }: Release): Promise<string[]> {
  const texts = await Promise.all(valuesFiles.map((path) => readFile(path, "utf8")));
  const documents = texts.flatMap((text) => parseAllDocuments(text, { merge: true, logLevel: "silent" }));
  const layers = [...documents.map((document) => document.toJS({ maxAliasCount: -1 })), values];
  return listCredentials(layers.reduce((merged, layer) => toMerged(merged, layer ?? {}), {}));
}
