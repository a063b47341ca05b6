import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterEach, beforeEach, expect, test } from "vitest";
import { expandPathPattern, removeTree } from "./remove-tree.ts";

let temporaryDirectory: string;
const resolvePath = (path: string) => join(temporaryDirectory, path);
const listRemainingPaths = () => readdirSync(temporaryDirectory, { recursive: true }).sort();

beforeEach(() => {
  temporaryDirectory = realpathSync(mkdtempSync(join(tmpdir(), "hawser-tree-")));
  for (const path of ["root/a/file", "root/my volume/hidden", "data/retained"]) {
    mkdirSync(dirname(resolvePath(path)), { recursive: true });
    writeFileSync(resolvePath(path), "");
  }
});
afterEach(() => rmSync(temporaryDirectory, { recursive: true }));

test.each([
  ["root/my*", ["root/my volume"]],
  ["root/absent/my*", []],
  ["root/my", ["root/my"]],
])("expands the path pattern %s", (pattern, expected) => {
  expect(expandPathPattern(resolvePath(pattern))).toEqual(expected.map(resolvePath));
});

test("removes a symlink, but not its target", () => {
  symlinkSync(resolvePath("data"), resolvePath("root/a/link"));
  expect(removeTree(resolvePath("root"))).toEqual([]);
  expect(listRemainingPaths()).toEqual(["data", "data/retained"]);
});

test("empties a root that is a symlink, and keeps the symlink and the mounts below its target", () => {
  symlinkSync(resolvePath("root"), resolvePath("link"));
  expect(removeTree(resolvePath("link"), new Set([resolvePath("root/my volume")]))).toEqual([
    resolvePath("root/my volume"),
  ]);
  expect(readdirSync(resolvePath("link"), { recursive: true })).toEqual(["my volume", "my volume/hidden"]);
});

test("empties a root that is a mount, and keeps it", () => {
  expect(removeTree(resolvePath("root"), new Set([resolvePath("root")]))).toEqual([]);
  expect(readdirSync(resolvePath("root"))).toEqual([]);
});

test("does not enter a real bind mount of the same file system", async () => {
  const source = `import { removeTree } from "${import.meta.dirname}/remove-tree.ts"; console.log(...removeTree("root"))`;
  const script = `mount --bind data "root/my volume" && exec node --input-type=module -e "$1"`;
  const { stdout } = await execa("unshare", ["--map-root-user", "--mount", "sh", "-c", script, "sh", source], {
    cwd: temporaryDirectory,
  });
  expect(stdout).toBe(resolvePath("root/my volume"));
  expect([existsSync(resolvePath("data/retained")), existsSync(resolvePath("root/a"))]).toEqual([true, false]);
});
