import { parseAllDocuments, visit } from "yaml";
import type { KubeObject } from "../util/kube-object.ts";

/** Shorter words would hide line numbers and little else. */
const WORD = /[\p{L}\p{N}_]{4,}/gu;

/** Redacts each word of `message` that occurs in a value of `valuesFiles`. A parser quotes only the part that it stopped at. */
export function redactValues(message: string, valuesFiles: string[]): string {
  const values: string[] = [];
  for (const document of valuesFiles.flatMap((text) => parseAllDocuments(text))) {
    visit(document, {
      Scalar: (key, { source = "" }) => void (key !== "key" && values.push(source)),
      Alias: (_, { source }) => void values.push(source),
    });
  }
  const secretWords = new Set(values.flatMap((value) => value.match(WORD) ?? []));
  return message.replace(WORD, (word) => (secretWords.has(word) ? "(hidden)" : word));
}

/** Shorter values, such as a user name, also occur in the names of objects. */
const MIN_SECRET_LENGTH = 8;

/** The values of the Secrets among `objects`, decoded and in base64. */
export function listSecretValues(objects: KubeObject[]): string[] {
  return objects
    .flatMap(({ kind, data }) => (kind === "Secret" ? Object.values(Object(data)).map(String) : []))
    .map((encoded) => [Buffer.from(encoded, "base64").toString(), encoded])
    .flatMap(([text = "", encoded = ""]) => (text.length >= MIN_SECRET_LENGTH ? [text, encoded] : []));
}

export function redactSecretValues(message: string, secretValues: string[]): string {
  return secretValues
    .toSorted((a, b) => b.length - a.length)
    .reduce((text, value) => text.replaceAll(value, "(hidden)"), message);
}
