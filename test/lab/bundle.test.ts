import { existsSync } from "node:fs";
import { mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { type Bundle, collectBundle, openBundle, readBlob } from "../../src/artifacts/index.ts";
import { pullImage } from "../../src/artifacts/pull.ts";
import { listRequiredArtifacts } from "../../src/blueprint/requirements.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { BUSYBOX_IMAGE, execOnHost, importImage, LAB_IMAGES, type Lab, labDown, labUp } from "../../src/lab/index.ts";
import { PLATFORM } from "../../src/lab/packages/sources.ts";
import { type ArtifactServers, startArtifactServers } from "./support/artifact-servers.ts";
import { BEHIND_PROXY } from "./support/gateway.ts";
import {
  getRegistryHost,
  pushImage,
  REGISTRY_LOGIN,
  startTokenRegistry,
  toRegistryReference,
} from "./support/registry.ts";

const { arch } = PLATFORM;
let directory: string;
let lab: Lab;
let servers: ArtifactServers;
let busyboxDigest: string;

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), "hawser-bundle-"));
  lab = await labUp({ dir: join(directory, "lab"), workers: 0, source: "packages" });
  servers = await startArtifactServers(lab);
  busyboxDigest = await pushImage(servers.gateway, BUSYBOX_IMAGE);
});

afterAll(async () => {
  await labDown(join(directory, "lab"));
  await rm(directory, { recursive: true });
});

async function runBundleCommand(cluster: object, output: string, cache = "cache") {
  const env = { XDG_CACHE_HOME: join(directory, cache) };
  const args = ["dist/cli.js", "bundle", "-f", "-", "--arch", arch, "-o", join(directory, output)];
  return execa("node", args, { input: stringify(cluster), env, reject: false });
}

function buildSettings(host: string, password = REGISTRY_LOGIN.password) {
  const logins = { [host]: { ...REGISTRY_LOGIN, password } };
  return { ca: servers.gateway.tls.ca, noProxy: [], cacheDirectory: join(directory, `cache-${host}`), logins };
}

const runOnHost = (...command: string[]) => execOnHost(lab, "cp-1", command);

async function startContainerd(bundle: Bundle) {
  const buildBlobInput = (name: string) => ({
    input: readBlob(bundle, bundle.files.find((file) => file.name === name) ?? expect.fail(name)),
  });
  await execOnHost(lab, "cp-1", ["tar", "xzC", "/usr/local"], buildBlobInput("containerd"));
  await execOnHost(lab, "cp-1", ["install", "/dev/stdin", "/usr/local/bin/runc"], buildBlobInput("runc"));
  await runOnHost("systemd-run", "--service-type=notify", "--property=Delegate=yes", "/usr/local/bin/containerd");
}

async function runImage(bundle: Bundle, reference: string, ...command: string[]) {
  await importImage({ ...lab, bundle: bundle.path }, reference);
  return (await runOnHost("ctr", "-n", "k8s.io", "run", "--rm", reference, "test", ...command)).stdout;
}

test("bundles all that a cluster needs through a proxy, and the bundle's containerd runs its images", async () => {
  const result = await runBundleCommand(servers.proxied, "out.tar");
  expect(result.exitCode, result.stderr).toBe(0);
  expect(result.stdout + result.stderr).not.toContain("secret");
  expect(new Set(await servers.proxy.tunnels())).toEqual(new Set([`${BEHIND_PROXY}:8443`, `${BEHIND_PROXY}:5000`]));

  const [bundle, source] = await Promise.all([openBundle(join(directory, "out.tar")), openBundle(lab.bundle)]);
  const requirements = listRequiredArtifacts(parseSpec(servers.proxied), arch);
  expect(bundle.images.map(({ reference }) => reference)).toEqual(requirements.images);
  expect(bundle.files.map(({ name, sha256 }) => [name, sha256])).toEqual(
    requirements.artifacts.map(({ name }) => [name, source.files.find((file) => file.name === name)?.sha256]),
  );
  await startContainerd(bundle);
  const etcd = toRegistryReference(LAB_IMAGES.etcd, `${BEHIND_PROXY}:5000`);
  expect(await runImage(bundle, etcd, "etcd", "--version")).toContain("etcd Version: 3.5.16");
});

test("pulls with a bearer token, and keeps the digest that a reference pins", async () => {
  const host = await startTokenRegistry(servers.gateway, ["library/busybox"]);
  const reference = `${toRegistryReference(BUSYBOX_IMAGE, host)}@${busyboxDigest}`;
  const requirements = [{ arch, artifacts: [], images: [reference] }];
  const bundle = await collectBundle(join(directory, "token.tar"), requirements, buildSettings(host));
  expect(await runImage(bundle, reference, "echo", "hello")).toBe("hello");
  const listed = await runOnHost(
    "ctr",
    "-n",
    "k8s.io",
    "images",
    "list",
    `name=="${host}/library/busybox@${busyboxDigest}"`,
  );
  expect(listed.stdout.split("\n")[1]?.split(/\s+/)[2]).toBe(busyboxDigest);

  const refused = pullImage(reference, arch, join(directory, "no.tar"), buildSettings(host, "wrong"));
  await expect(refused).rejects.toThrow(`${host} refused the user lab.`);
});

test("names the cause when an image cannot be pulled", async () => {
  const { host } = getRegistryHost(servers.gateway, lab.gateway.ipv4);
  const busybox = toRegistryReference(BUSYBOX_IMAGE, host);
  const path = join(directory, "no.tar");
  const otherArch = arch === "amd64" ? "arm64" : "amd64";
  await expect(pullImage(busybox, otherArch, path, buildSettings(host))).rejects.toThrow(
    `there is no image for linux/${otherArch}, only for linux/s390x, linux/${arch}`,
  );
  await expect(pullImage(`${busybox}.9`, arch, path, buildSettings(host))).rejects.toThrow("responded with HTTP 404");
  await expect(pullImage(busybox, arch, path, buildSettings(host, "wrong"))).rejects.toThrow("refused the user lab");
  await expect(pullImage(busybox, arch, path, buildSettings("registry.example.org"))).rejects.toThrow(
    "refused a pull without a login",
  );
  expect(existsSync(path)).toBe(false);
});

test("leaves nothing when the servers' CA is unknown or the proxy's password is wrong", async () => {
  const { caFile: _, ...artifactsWithoutCa } = servers.direct.artifacts ?? {};
  const untrusted = await runBundleCommand({ ...servers.direct, artifacts: artifactsWithoutCa }, "failed.tar", "empty");
  expect(untrusted).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("name it in artifacts.caFile") });

  await writeFile(join(directory, "password"), "not-the-secret");
  const proxy = { ...servers.proxy.setting, password: { file: join(directory, "password") } };
  const cluster = { ...servers.proxied, artifacts: { ...servers.proxied.artifacts, proxy } };
  const refused = await runBundleCommand(cluster, "failed.tar", "empty");
  expect(refused).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("artifacts.proxy.username and password"),
  });
  expect(refused.stderr).not.toContain("not-the-secret");
  expect((await readdir(directory)).filter((name) => name.startsWith("failed"))).toEqual([]);
});
