import { mapValues } from "es-toolkit";
import { expect, it } from "vitest";
import { getFormat1Value } from "./format-1-values.ts";
import { ReleaseState } from "./release-state.ts";
import { findGeneratedFields, getFieldValue, retainGeneratedValues } from "./retention.ts";

const buildSecret = (data: Record<string, string>) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "db", namespace: "shop" },
  data: mapValues(data, (text) => btoa(text)),
});
const buildPod = (container: object, annotations = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "db", annotations },
  spec: { containers: [{ name: "db", ...container }] },
});

/** `render` gets the random text of one render. */
function retain(render, current, retainsMetadata = false) {
  const objects = [render("FIRST")];
  const fields = findGeneratedFields(objects, [render("SECOND")]);
  const getCurrentValue = (field) => getFieldValue(field, current);
  return retainGeneratedValues(objects, fields, { getCurrentValue, retainsMetadata, now: 0 }).objects[0];
}

it.each([
  [
    "a password, also inside a URL that changes and in a new key",
    (random) => ({ password: random, url: `db://${random}@new`, copy: random, user: "new" }),
    { password: "$&old", url: "db://$&old@old", user: "old" },
    { password: "$&old", url: "db://$&old@new", copy: "$&old", user: "new" },
  ],
  [
    "two passwords that the chart now renders equal",
    (random) => ({ a: random, b: random }),
    { a: "one", b: "two" },
    { a: "one", b: "two" },
  ],
  [
    "a password that exists only inside other text",
    (random) => ({ url: `db://${random}@host` }),
    { url: "db://old@host" },
    { url: "db://old@host" },
  ],
  [
    "the generated line of a file whose other lines change",
    (random) => ({ file: `port = 2\nhost = new\nkey = ${random}\n` }),
    { file: "key = old\nport = 1\n" },
    { file: "port = 2\nhost = new\nkey = old\n" },
  ],
  [
    "all of a file whose generated line has no unique key",
    (random) => ({ file: `key = ${random}\nkey = b` }),
    { file: "key = old\nkey = a" },
    { file: "key = old\nkey = a" },
  ],
  ["nothing of a new key", (random) => ({ password: random }), {}, { password: "FIRST" }],
])("retains %s", (_, render, current, expected) => {
  expect(retain((random) => buildSecret(render(random)), buildSecret(current))).toEqual(buildSecret(expected));
});

it("finds a list entry by name, and regenerates an annotation only in an upgrade", () => {
  const render = (random) =>
    buildPod({ env: [{ name: "NEW" }, { name: "KEY", value: random }] }, { sum: `#${random.length}` });
  const current = buildPod({ env: [{ name: "KEY", value: "old" }] }, { sum: "old" });
  const env = [{ name: "NEW" }, { name: "KEY", value: "old" }];
  expect(retain(render, current)).toEqual(buildPod({ env }, { sum: "#5" }));
  expect(retain(render, current, true)).toEqual(buildPod({ env }, { sum: "old" }));
});

it("rejects a generated entry that may have moved in its list", () => {
  const render = (random) => buildPod({ args: ["--new", `--key=${random}`] });
  expect(() => retain(render, buildPod({ args: ["--key=old"] }))).toThrow(
    "Pod/db spec.containers.db.args.1 is generated, and its list has changed in length",
  );
});

it.each(["Secret/db", "Secret/shop/db"])("reads a value that 0.1.0 stored for %s", (key) => {
  const [field] = findGeneratedFields([buildSecret({ password: "a" })], [buildSecret({ password: "b" })]);
  const secret = buildSecret({ generated: JSON.stringify({ values: { [`${key} data password`]: "stored" } }) });
  expect(getFormat1Value(secret, field)).toBe("stored");
});

it("generates a password for a key that was empty", async () => {
  const live = buildSecret({ password: "" });
  const kube = { read: async ({ metadata }) => (metadata.name === "db" ? live : undefined) };
  const state = new ReleaseState(kube, { name: "db", namespace: "shop" });
  const renders = [[buildSecret({ password: "FIRST" })], [buildSecret({ password: "SECOND" })]];
  const { objects, created } = await state.mergeRenders(renders, { retainsMetadata: false });
  expect([objects[0].data, created.length]).toEqual([{ password: btoa("FIRST") }, 1]);
});

it("rejects a generated entry that has moved in a list of the same length", () => {
  const render = (random) => buildPod({ args: ["--verbose", `--key=${random}`] });
  expect(() => retain(render, buildPod({ args: ["--key=old", "--verbose"] }))).toThrow(
    "Pod/db spec.containers.db.args.1 is generated, and its list has changed in order",
  );
});

it("retains a file that holds a generated key beside a hash, although a credential changed", () => {
  const render = (random) => [buildSecret({ file: `hash: $2a$10$${random.padEnd(53, ".")}\nkey: ${random}` })];
  const objects = render("FIRST");
  const fields = findGeneratedFields(objects, render("SECOND"));
  const getCurrentValue = (field) => getFieldValue(field, render("OLD")[0]);
  const options = { getCurrentValue, retainsMetadata: false, hasNewCredential: true, now: 0 };
  expect(retainGeneratedValues(objects, fields, options).objects).toEqual(render("OLD"));
});
