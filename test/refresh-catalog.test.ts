/** The maintainers' script, against a local server that is laid out as the publishers' are. */
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { getHostArtifact, getKubernetesBinary } from "../src/artifacts/catalog.ts";
import { parseSpec } from "../src/blueprint/validate.ts";
import { CATALOG } from "../src/catalog/index.ts";
import { HOST_FILES } from "../src/catalog/sources.ts";
import { buildClusterInput } from "../src/spec/testing.ts";
import { computeSha256 } from "../src/util/checksum.ts";
import { ROOT } from "./support.ts";

const BEFORE = {
  ...CATALOG,
  kubernetes: {
    "1.37": {
      ...CATALOG.kubernetes["1.37"],
      version: "1.37.1",
      components: { ...CATALOG.kubernetes["1.37"].components, runc: "1.4.5", coredns: "1.14.4", etcd: "3.7.0" },
    },
  },
  sha256: { "https://github.com/an/older/release": "0".repeat(64) },
};
const CURRENT = Object.values({ ...BEFORE.common, ...BEFORE.kubernetes["1.37"].components });
const DOCUMENTS = {
  "schedule.yaml": stringify({
    schedules: [
      { release: "1.38", endOfLifeDate: "2028-02-28" },
      { release: "1.37", endOfLifeDate: "2027-10-28", previousPatches: [{ release: "1.37.2" }, { release: "1.37.1" }] },
    ],
  }),
  "eol.yaml": stringify({ branches: [{ release: "1.30", endOfLifeDate: "2025-07-15", finalPatchRelease: "1.30.14" }] }),
  "constants.go": 'DefaultEtcdVersion = "3.7.3-0"\nCoreDNSVersion = "v1.14.0"\nPauseVersion = "3.10.2"',
};
/** CoreDNS skips a patch, and etcd 3.7.4 has its archives but no image yet. */
const NEWER =
  /dl\.k8s\.io|kube-apiserver|runc.*v1\.4\.6|coredns.*v1\.14\.6|etcd.*3\.7\.3|github.*etcd.*3\.7\.4|cri-tools.*v1\.38\.0/;

function respond(path: string) {
  const name = path.replace(/.*\//, "");
  if (name in DOCUMENTS) return DOCUMENTS[name];
  const isCurrent = CURRENT.some((version) => new RegExp(`[/v-]${RegExp.escape(version)}(?!\\.?\\d)`).test(path));
  if (!isCurrent && !NEWER.test(path)) return undefined;
  if (/\.sha256$|\.gz\.sha256sum$/.test(name)) return computeSha256(path.replace(/\.sha256(sum)?$/, ""));
  if (!/sum/i.test(name)) return path;
  const version = /\/v([\d.]+)\//.exec(path)?.[1];
  const files = Object.values(HOST_FILES).flatMap((locate) => ["amd64", "arm64"].map((arch) => locate(version, arch)));
  const fileNames = files.map((file) => file.path.replace(/.*\//, ""));
  return fileNames.map((file) => `${computeSha256(path.replace(name, file))}  ${file}\n`).join("");
}

async function runRefresh(before: object, override = (_: string): number | undefined => undefined) {
  const server = createServer(({ url = "" }, response) => {
    const body = respond(url);
    response.writeHead(override(url) ?? (body === undefined ? 404 : 200)).end(body);
  }).listen(0, "127.0.0.1");
  const [directory] = await Promise.all([mkdtemp(join(tmpdir(), "hawser-catalog-")), once(server, "listening")]);
  onTestFinished(async () => {
    server.close();
    await rm(directory, { recursive: true });
  });
  const path = join(directory, "catalog.json");
  await writeFile(path, JSON.stringify(before));
  const args = ["--catalog", path, "--server", `http://127.0.0.1:${server.address().port}`];
  const env = { https_proxy: "", HTTPS_PROXY: "" };
  const { exitCode, stderr } = await execa("node", [join(ROOT, "scripts/refresh-catalog.ts"), ...args], {
    env,
    reject: false,
  });
  return { exitCode, stderr, after: JSON.parse(await readFile(path, "utf8")) };
}

it("raises each release line to its newest published patch, adds a minor, and pins digests", async () => {
  const { stderr, after } = await runRefresh(BEFORE);
  expect(stderr).toBe("");
  const raised = { ...BEFORE.kubernetes["1.37"].components, runc: "1.4.6", coredns: "1.14.6", etcd: "3.7.3" };
  expect(after.kubernetes).toEqual({
    "1.37": { version: "1.37.2", endOfLife: "2027-10-28", safeNftablesFrom: "1.37.0", components: raised },
    "1.38": {
      version: "1.38.0",
      endOfLife: "2028-02-28",
      safeNftablesFrom: "1.38.0",
      components: { ...raised, crictl: "1.38.0" },
    },
  });
  expect(after.sha256).toMatchObject(BEFORE.sha256);
  for (const path of [
    "dl.k8s.io/release/v1.38.0/bin/linux/arm64/kubelet",
    "github.com/opencontainers/runc/releases/download/v1.4.6/runc.amd64",
    `github.com/cilium/charts/raw/master/cilium-${raised.cilium}.tgz`,
  ])
    expect(after.sha256[`https://${path}`]).toBe(computeSha256(`/${path}`));
});

it("changes nothing if a pinned release has changed, or a server refuses", async () => {
  const pinned = { ...BEFORE, sha256: { "https://dl.k8s.io/release/v1.37.2/bin/linux/amd64/kubeadm": "0".repeat(64) } };
  expect(await runRefresh(pinned)).toEqual({
    exitCode: 1,
    stderr: expect.stringContaining("now serves"),
    after: pinned,
  });
  expect(await runRefresh(BEFORE, (path) => (path.includes("v1.4.6") ? 400 : undefined))).toEqual({
    exitCode: 1,
    stderr: expect.stringContaining("HTTP 400"),
    after: BEFORE,
  });
});

it("the catalog pins every file of the default install, also behind a mirror", () => {
  const spec = parseSpec(buildClusterInput({ artifacts: { mirrors: { github: "https://mirror.example.org" } } }));
  const artifacts = ["amd64", "arm64"].flatMap((arch) => [
    ...["kubeadm", "kubelet", "kubectl"].map((name) => getKubernetesBinary(spec, name, arch)),
    ...Object.keys(HOST_FILES).map((name) => getHostArtifact(spec, name, arch)),
  ]);
  expect(artifacts.filter(({ sha256 }) => !sha256)).toEqual([]);
});
