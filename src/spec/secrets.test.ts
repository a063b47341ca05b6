import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { afterAll, expect, test } from "vitest";
import { readCa, readSecret } from "./secrets.ts";

const directory = mkdtempSync(join(tmpdir(), "hawser-secrets-"));
afterAll(() => rmSync(directory, { recursive: true }));

function saveFile(content: string | Buffer) {
  writeFileSync(join(directory, "file"), content);
  return join(directory, "file");
}

const PASSWORD = " pässword ";
const CERTIFICATES = `${rootCertificates.slice(0, 2).join("\n")}\n`;

test.each([
  ["as it is", (text) => text],
  ["with blank lines at its end", (text) => `${text}\n\n`],
  ["with a byte-order mark and CRLF", (text) => `\ufeff${text}\n`.replaceAll("\n", "\r\n")],
  ["as UTF-16", (text) => Buffer.from(`\ufeff${text}\r\n`, "utf16le")],
])("a secret or a CA file reads the same when saved %s", (_, encodeText) => {
  expect(readSecret({ file: saveFile(encodeText(PASSWORD)) })).toBe(PASSWORD);
  expect(readCa(saveFile(encodeText(CERTIFICATES)))).toBe(CERTIFICATES);
});

test("a private key in the CA file is dropped", () => {
  const key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
  expect(readCa(saveFile(`Bag Attributes\n${key}${CERTIFICATES}`))).toBe(CERTIFICATES);
  expect(() => readCa(saveFile(key))).toThrow("holds no PEM certificate");
});

test("the error names the missing variable or file", () => {
  expect(() => readSecret({ env: "HAWSER_NOT_SET" })).toThrow("$HAWSER_NOT_SET is not set");
  expect(() => readSecret({ file: join(directory, "absent") })).toThrow(/A secret cannot be read: .*absent/);
});
