import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { buildAssumedFacts } from "../blueprint/assumed-facts.ts";
import { compileBlueprint, listReleases } from "../blueprint/compile.ts";
import { getObjectKey } from "../blueprint/objects.ts";
import { RELEASE_LABEL } from "../blueprint/release-objects.ts";
import { parseSpec } from "../blueprint/validate.ts";
import { buildClusterInput } from "../spec/testing.ts";
import { computeSha256 } from "../util/checksum.ts";
import { formatError as describeError } from "../util/errors.ts";
import { ReleaseExpander } from "./index.ts";

const temporaryDirectory = mkdtempSync(join(tmpdir(), "hawser-releases-"));
afterAll(() => rmSync(temporaryDirectory, { recursive: true }));

const buildManifest = (kind: string, name: string, rest = "") =>
  `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${rest}`;
const POD = buildManifest(
  "Pod",
  "p",
  "spec:\n  containers:\n    - { name: a, image: busybox, env: [{ name: X, value: x }] }\n",
);

function createDirectory(files: Record<string, string | Buffer>) {
  const directory = mkdtempSync(join(temporaryDirectory, "addon-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

async function expandAddon(addon: object, sections = {}) {
  const spec = parseSpec(buildClusterInput({ addons: [{ name: "mine", ...addon }], ...sections }));
  const facts = buildAssumedFacts(spec);
  const expander = new ReleaseExpander({
    spec,
    settings: { noProxy: [], cacheDirectory: join(temporaryDirectory, "cache") },
  });
  const blueprint = compileBlueprint(spec, {
    ...facts,
    ...(await expander.expand(listReleases(spec, facts), { cluster: "none" })),
  });
  return {
    ...blueprint,
    addonObjects: blueprint.objects.filter(({ metadata }) => metadata.labels?.[RELEASE_LABEL] === "mine"),
  };
}

const expandManifest = async (content: string | Buffer) =>
  (await expandAddon({ path: createDirectory({ "a.yaml": content }) })).addonObjects;

describe("manifests", () => {
  it("are read from a directory in order, without hidden and other files, and put in the add-on's namespace", async () => {
    const path = createDirectory({
      "b.yml": `---\n${buildManifest("ConfigMap", "b")}---\n# nothing\n---\n${buildManifest("PersistentVolume", "disk")}`,
      "a/list.JSON": JSON.stringify({
        kind: "List",
        items: [{ apiVersion: "v1", kind: "Service", metadata: { name: "a", namespace: "x" } }],
      }),
      ".git/c.yaml": "junk",
      "README.md": "junk",
    });
    const { addonObjects, objects } = await expandAddon({ path, namespace: "apps" });
    expect(addonObjects.map(getObjectKey)).toEqual(["Service/x/a", "ConfigMap/apps/b", "PersistentVolume/disk"]);
    expect(objects.map(getObjectKey)).toContain("Namespace/apps");
  });

  it.each([
    ["a byte order mark and CRLF", `\ufeff${POD.replaceAll("\n", "\r\n")}`],
    ["UTF-16, as Windows PowerShell saves it", Buffer.from(`\ufeff${POD}`, "utf16le")],
    [
      "what the API server added",
      POD.replace("  name: p\n", "  name: p\n  uid: u\n  creationTimestamp: null\nstatus: { phase: Running }\n"),
    ],
  ])("parse identically with %s", async (_, content) => {
    expect(await expandManifest(content)).toEqual(await expandManifest(POD));
  });

  it("parse scalars as kubectl does", async () => {
    const [{ spec } = expect.fail()] = await expandManifest(
      buildManifest("Pod", "p", 'spec: { mode: 0644, a: yes, b: "yes", day: 2024-01-01 }'),
    );
    expect(spec).toEqual({ mode: 0o644, a: true, b: "yes", day: "2024-01-01" });
  });

  it("keep a Secret's values in its data alone", async () => {
    const copy = `  annotations: { kubectl.kubernetes.io/last-applied-configuration: hush }\nstringData: { a: hush }`;
    const [secret] = await expandManifest(buildManifest("Secret", "s", copy));
    expect(secret?.data).toEqual({ a: btoa("hush") });
    expect(JSON.stringify(secret)).not.toContain("hush");
  });

  it.each([
    ["", "mine: the source contains no Kubernetes object"],
    [
      buildManifest("Pod", "a") + buildManifest("Pod", "b"),
      /a\.yaml:5: .*\n {2}Keep one, or put a line of --- between objects/,
    ],
    [`${POD}---\nkind: Pod`, "a.yaml:9: the document is not a Kubernetes object: apiVersion is missing"],
    ["kind: Kustomization", "Hawser does not run Kustomize"],
    [Buffer.from(buildManifest("ConfigMap", "a", "data: { a: caf\u00e9 }"), "latin1"), "a.yaml is not UTF-8 text"],
    [`${POD}---\n${POD}`, "mine: Pod/default/p is already defined by mine"],
    [buildManifest("ConfigMap", "coredns", "  namespace: kube-system"), "is already defined by Hawser itself"],
  ])("are rejected: %j", async (content, message) => {
    expect(await expandManifest(content).catch(describeError)).toMatch(message);
  });

  it("take patches by name, and their images from the registry", async () => {
    const merge = { spec: { containers: [{ name: "a", env: [{ name: "Y", value: "y" }] }] } };
    const addon = {
      path: createDirectory({ "a.yaml": POD }),
      mirrorImages: true,
      patches: [{ kind: "Pod", name: "p", merge }],
    };
    const { addonObjects, releaseImages } = await expandAddon(addon, {
      artifacts: { registry: { host: "registry.example.org" } },
    });
    const image = "registry.example.org/library/busybox:latest";
    expect(addonObjects[0]?.spec).toMatchObject({ containers: [{ image, env: [{ name: "X" }, { name: "Y" }] }] });
    expect(releaseImages).toEqual([image]);
    await expect(expandAddon({ path: addon.path, patches: [{ kind: "Pod", name: "q", merge }] })).rejects.toThrow(
      "mine: there is no Pod q to patch",
    );
  });
});

it("downloads a pinned manifest once, and rejects other content", async () => {
  let requestCount = 0;
  const server = createServer((_, response) => response.end(POD, () => requestCount++));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.yaml`;
  await expect(expandAddon({ url, sha256: "a".repeat(64) })).rejects.toThrow(
    `has the checksum ${computeSha256(POD)}, not the pinned`,
  );
  for (const _ of [1, 2])
    expect((await expandAddon({ url, sha256: computeSha256(POD) })).addonObjects.map(getObjectKey)).toEqual([
      "Pod/default/p",
    ]);
  expect(requestCount).toBe(2);
});
