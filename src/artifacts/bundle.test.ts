import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { list } from "tar";
import { afterAll, beforeAll, expect, test } from "vitest";
import { computeSha256 } from "../util/checksum.ts";
import { collectBundle, openBundle, readBlob, writeBundle } from "./index.ts";
import { writeTar } from "./tar-writer.ts";

const CONTENTS = { executable: "p".repeat(513), empty: "", image: "i".repeat(512) };
let directory: string;
let bytes: Buffer;
const resolvePath = (name: string) => join(directory, name);

const writeTestBundle = (name: string) =>
  writeBundle(resolvePath(name), {
    files: [
      { name: "runc", version: "1.0.0", arch: "amd64", path: resolvePath("executable") },
      { name: "runc", version: "1.0.0", arch: "arm64", path: resolvePath("executable") },
      { name: "empty", version: "1.0.0", arch: "amd64", path: resolvePath("empty") },
    ],
    images: [{ reference: "example.org/a:1", arch: "amd64", path: resolvePath("image") }],
  });

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), "hawser-"));
  for (const [name, content] of Object.entries(CONTENTS)) await writeFile(resolvePath(name), content);
  await writeTestBundle("good.tar");
  bytes = await readFile(resolvePath("good.tar"));
});
afterAll(() => rm(directory, { recursive: true }));

test("round-trips the contents", async () => {
  const bundle = await openBundle(resolvePath("good.tar"));
  const blobs = [...bundle.files, ...bundle.images];
  const expected = [CONTENTS.executable, CONTENTS.executable, CONTENTS.empty, CONTENTS.image];
  expect(await Promise.all(blobs.map((blob) => text(readBlob(bundle, blob))))).toEqual(expected);
  expect(blobs.map(({ sha256 }) => sha256)).toEqual(expected.map(computeSha256));
});

test("is a reproducible, ordinary tar that starts with its manifest and stores each content once", async () => {
  const names: string[] = [];
  await list({ file: resolvePath("good.tar"), strict: true, onEntry: (entry) => names.push(entry.path) });
  expect(names).toEqual([
    "manifest.json",
    ...Object.values(CONTENTS)
      .map((content) => `blobs/${computeSha256(content)}`)
      .sort(),
  ]);
  await writeTestBundle("again.tar");
  expect((await readFile(resolvePath("again.tar"))).equals(bytes)).toBe(true);
});

test("detects truncation at any point before the end marker", async () => {
  for (let length = 512; length < bytes.length - 512; length += 128) {
    await writeFile(resolvePath("cut.tar"), bytes.subarray(0, length));
    await expect(openBundle(resolvePath("cut.tar"))).rejects.toThrow(
      `is damaged: the file is truncated at ${length} bytes.`,
    );
  }
});

test.each([
  ["an empty file", () => "", "the file does not start with manifest.json"],
  ["a web page", () => "<html>".repeat(200), "the file does not start with manifest.json"],
  ["a compressed bundle", () => gzipSync(bytes), "the file is compressed, so gunzip it first"],
])("rejects %s", async (_, content, message) => {
  await writeFile(resolvePath("invalid"), content());
  await expect(openBundle(resolvePath("invalid"))).rejects.toThrow(`is not a Hawser bundle: ${message}.`);
});

test.each([
  ['[{"Config":"x.json"}]', "manifest.json has no valid format field"],
  ['{"format":2}', "has format 2, and this Hawser reads format 1"],
  ['{"format":1,', "manifest.json is not JSON"],
  ['{"format":1,"files":[],"images":[{"reference":"a","arch":"amd64","sha256":"../x"}]}', "an invalid images.0.sha256"],
  [
    `{"format":1,"files":[],"images":[{"reference":"a","arch":"amd64","sha256":"${computeSha256("")}"}]}`,
    "the archive lacks blobs/",
  ],
])("rejects the manifest %s", async (manifest, message) => {
  await writeTar(resolvePath("other.tar"), [{ name: "manifest.json", text: manifest }]);
  await expect(openBundle(resolvePath("other.tar"))).rejects.toThrow(message);
});

test("names a missing file and a directory", async () => {
  await expect(openBundle(resolvePath("none"))).rejects.toThrow(/cannot be read: ENOENT/);
  await expect(openBundle(directory)).rejects.toThrow("the path is not a regular file");
});

test("replaces an older bundle, and no other file", async () => {
  await expect(collectBundle(resolvePath("executable"), [], { noProxy: [] })).rejects.toThrow(
    "so it is not overwritten",
  );
  expect(await readFile(resolvePath("executable"), "utf8")).toBe(CONTENTS.executable);
  await writeTestBundle("old.tar");
  expect((await collectBundle(resolvePath("old.tar"), [], { noProxy: [] })).files).toEqual([]);
  expect((await readdir(directory)).filter((name) => name.startsWith("old"))).toEqual(["old.tar"]);
});
