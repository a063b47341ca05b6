/** Removes secrets from text that will be stored or shared: by their values where known, and otherwise by their form. */
import { SECRET_SUFFIXES } from "./secret-names.ts";

export const REDACTED = "[redacted]";
/** A shorter value would match ordinary text. */
const MIN_SECRET_LENGTH = 4;

const SECRET_NAME = `(?:${SECRET_SUFFIXES}|(?<![a-z])auth|key-data)`;
const QUOTE = String.raw`\\?["']`;
/** As in `installToken: done`, `--client-cert-auth=true` and `--client-key=/etc/a.key`. */
const PUBLIC_VALUE = String.raw`(?:started|running|done|failed|true|false)(?![^\s",])|/(?:etc|var)/`;
const VALUE = String.raw`(?:\\"(?:(?!\\").)*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"'][^\s]*)`;

/** The first group of each pattern is retained. */
const SECRET_PATTERNS = [
  /()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]{0,20000}?-----END [A-Z ]{0,20}PRIVATE KEY-----/g,
  // An encoded key, or a line of one that was truncated. A digest in hexadecimal has no capitals.
  /()(?<![A-Za-z\d+/])(?=[a-z\d+/]{0,63}[A-Z])[A-Za-z\d+/]{64,}={0,2}/g,
  /()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
  /()(?<![\w.-])[a-z\d]{6}\.(?=[a-z]{0,15}\d)[a-z\d]{16}(?![\w-])/g,
  /(:\/\/)[^\s/"']{1,500}(?=@)/g,
  /(https?:\/\/[^\s?"']{1,500}\?[^\s"']{0,500}?(?:signature|sig|key)=)[^\s&"']+/gi,
  /(\b(?:Bearer|Basic) )[\w+/.~=-]{8,}/g,
  // The kubelet logs a container's whole definition when it cannot start it.
  /(EnvVar\{Name:[^,]{0,300},Value:).{0,20000}?(?=,ValueFrom:)/g,
  new RegExp(String.raw`(${SECRET_NAME}(?:${QUOTE})?,?\s{0,40}(?:${QUOTE})?value(?:${QUOTE})?: ?)${VALUE}`, "gi"),
  new RegExp(String.raw`(${SECRET_NAME}(?:${QUOTE})?[ \t]?[:=][ \t]?)(?!${PUBLIC_VALUE})${VALUE}`, "gi"),
  new RegExp(String.raw`(\s--[\w-]{0,40}${SECRET_NAME} )(?!-)${VALUE}`, "gi"),
];

export class Redactor {
  private readonly secrets = new Set<string>();
  private secretPattern: RegExp | undefined;

  /** Each of `values` is also matched line by line, and in the encodings that programs log. */
  addSecrets(values: Iterable<string>): void {
    for (const value of values) {
      const parts = [value.trim(), ...value.split("\n").map((line) => line.trim())];
      for (const part of parts.filter(({ length }) => length >= MIN_SECRET_LENGTH)) {
        const encodings = [JSON.stringify(part).slice(1, -1), encodeURIComponent(part.toWellFormed())];
        for (const form of [part, ...encodings, Buffer.from(part).toString("base64")]) this.secrets.add(form);
      }
    }
    this.secretPattern = undefined;
  }

  redact(text: string): string {
    return SECRET_PATTERNS.reduce(
      (result, pattern) => result.replace(pattern, `$1${REDACTED}`),
      this.redactValues(text),
    );
  }

  /** Removes only the values of `addSecrets`. */
  redactValues(text: string): string {
    // Longest first, so that a secret which starts with another is removed whole.
    this.secretPattern ??= new RegExp(
      [...this.secrets]
        .sort((a, b) => b.length - a.length)
        .map(RegExp.escape)
        .join("|") || "(?!)",
      "g",
    );
    return text.replace(this.secretPattern, REDACTED);
  }
}
