import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { mapValues } from "es-toolkit";
import * as fc from "fast-check";
import { afterAll, expect, it } from "vitest";
import { writeTar } from "../../artifacts/tar-writer.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { HawserError } from "../../util/errors.ts";
import { readBackup } from "./read.ts";

const directory = mkdtempSync(join(tmpdir(), "hawser-backup-"));
afterAll(() => rmSync(directory, { recursive: true }));
const APPLIED = readFileSync("test/fixtures/format-1/applied.json", "utf8");
const PARTS = {
  "applied.json": APPLIED,
  "pki/ca.key": "key",
  "pki/etcd/ca.crt": "cert",
  "etcd.db": "d".repeat(3000),
};
let fileCount = 0;

async function writeArchive({ manifest = {}, parts = PARTS } = {}) {
  const path = join(directory, `${fileCount++}.tar`);
  const completeManifest = {
    format: 1,
    cluster: { name: "prod", caFingerprint: "AB" },
    takenAt: "2027-01-01T00:00:00.000Z",
    kubernetes: "1.34.3",
    fromRunningEtcd: true,
    sha256: mapValues(parts, (text) => computeSha256(text)),
    ...manifest,
  };
  await writeTar(
    path,
    Object.entries({ "manifest.json": JSON.stringify(completeManifest), ...parts }).map(([name, text]) => ({
      name,
      text,
    })),
  );
  return path;
}

function saveCopy(bytes) {
  const path = join(directory, `${fileCount++}.copy`);
  writeFileSync(path, bytes);
  return path;
}

it("reads format 1", async () => {
  const { applied, pki } = await readBackup(await writeArchive());
  expect(applied).toMatchObject(JSON.parse(APPLIED));
  expect(pki).toEqual({ "ca.key": "key", "etcd/ca.crt": "cert" });
});

it("rejects a newer format", async () => {
  await expect(readBackup(await writeArchive({ manifest: { format: 2 } }))).rejects.toThrow("has format 2");
});

it("ignores a key whose path is outside the PKI directory", async () => {
  const { pki } = await readBackup(await writeArchive({ parts: { ...PARTS, "pki/../../passwd": "x" } }));
  expect(Object.keys(pki)).toEqual(["ca.key", "etcd/ca.crt"]);
});

it("reads a copy that was compressed with gzip", async () => {
  expect((await readBackup(saveCopy(gzipSync(readFileSync(await writeArchive()))))).applied).toMatchObject(
    JSON.parse(APPLIED),
  );
});

it("returns the same data or throws HawserError for any corrupted byte or truncation", async () => {
  const path = await writeArchive();
  const [bytes, { applied, pki }] = [readFileSync(path), await readBackup(path)];
  const property = fc.property(fc.nat(bytes.length - 1), fc.boolean(), async (index, isTruncated) => {
    const copy = isTruncated ? bytes.subarray(0, index) : Buffer.from(bytes).fill(bytes[index] ^ 1, index, index + 1);
    const result = await readBackup(saveCopy(copy)).catch((error) => error);
    if (result instanceof Error) expect(result).toBeInstanceOf(HawserError);
    else expect(result).toMatchObject({ applied, pki });
  });
  await fc.assert(property, { seed: 3, numRuns: 150 });
});
