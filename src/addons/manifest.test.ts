import { inspect } from "node:util";
import { attempt } from "es-toolkit";
import { expect, test } from "vitest";
import { parseManifest } from "./manifest.ts";

test.each(["*hunter2", "|hunter2", "!hunter2!x", '"\\Uhunter2 "'])("a syntax error does not quote %s", (value) => {
  const text = `apiVersion: v1\nkind: Secret\nmetadata: { name: a }\nstringData:\n  key: ${value}\n`;
  const [error] = attempt(() => parseManifest(text, "a.yaml", { uniqueKeys: true }));
  expect(error.message).toMatch(/^a\.yaml:\d: /);
  expect(inspect(error, { depth: null })).not.toContain("hunter2");
});
