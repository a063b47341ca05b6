/** The secret values that a spec contains or refers to, so that they can be redacted wherever they appear. */

import { statSync } from "node:fs";
import { attempt, isPlainObject } from "es-toolkit";
import { parseAllDocuments } from "yaml";
import { HawserError } from "../util/errors.ts";
import { Redactor } from "../util/redact.ts";
import { isSecretName } from "../util/secret-names.ts";
import { hasReferenceForm, listSecretReferences } from "./override-secrets.ts";
import type { Spec } from "./schema.ts";
import { readSecret } from "./secrets.ts";

/** Where every value may be a secret, shorter ones are mostly words such as `true`. */
export const MIN_UNNAMED_SECRET_LENGTH = 8;

/** A source that cannot be read is skipped: the run cannot have used it. */
export function listKnownSecrets(spec: Spec): string[] {
  const fileValues = spec.addons
    .flatMap(({ valuesFiles }) => valuesFiles)
    .flatMap((file) => attempt(() => parseAllDocuments(readIfAvailable({ file })).map((item) => item.toJS()))[1] ?? []);
  const unnamedValues = listScalars(fileValues).filter(({ length }) => length >= MIN_UNNAMED_SECRET_LENGTH);
  return [...findSecrets([spec, fileValues]), ...unnamedValues];
}

function findSecrets(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(findSecrets);
  if (hasReferenceForm(value)) return [readIfAvailable(value)];
  if (!isPlainObject(value)) return [];
  const { kind, name } = value;
  if (kind === "Secret") {
    const decodedValues = listScalars(value.data).map((text) => Buffer.from(text, "base64").toString());
    return [...decodedValues, ...listScalars(value.stringData)];
  }
  return Object.entries(value).flatMap(([key, item]) => {
    // Flags and environment variables are lists of { name, value }.
    const isSecret = isSecretName(key === "value" ? String(name) : key) && typeof item !== "object";
    return isSecret ? listScalars(item) : findSecrets(item);
  });
}

function listScalars(value: unknown): string[] {
  if (typeof value === "string" || typeof value === "number") return [String(value)];
  return value && typeof value === "object" ? Object.values(value).flatMap(listScalars) : [];
}

/** A pipe can be read only once, and the run needs it. */
function readIfAvailable(reference: Parameters<typeof readSecret>[0]): string {
  const isReadable = (): boolean => "env" in reference || statSync(reference.file).isFile();
  return attempt(() => (isReadable() ? readSecret(reference) : ""))[1] ?? "";
}

/** Returns `error` without the secrets of the spec's overrides, which a component may quote when it rejects one. */
export function withoutOverrideSecrets({ overrides, nodes }: Spec, error: unknown): unknown {
  const references = listSecretReferences([overrides, nodes.map((node) => node.overrides)]);
  if (references.length === 0 || !(error instanceof HawserError)) return error;
  const redactor = new Redactor();
  redactor.addSecrets(references.map(({ reference }) => readIfAvailable(reference)));
  const message = redactor.redactValues(error.message);
  const fix = error.fix && redactor.redactValues(error.fix);
  if (message === error.message && fix === error.fix) return error;
  const details = error.details?.map((detail) => ({ ...detail, message: redactor.redactValues(detail.message) }));
  // Without its cause, which has the secret too.
  return new HawserError(message, { fix, code: error.code, details });
}
