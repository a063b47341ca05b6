/** Chart repositories that need a login, on loopback: Debian's docker-registry, and an HTTPS server with an index. */
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, it } from "vitest";
import { Helm } from "../../src/addons/helm.ts";
import { isListening } from "../../src/agent/probe/attempt.ts";
import { openBundle } from "../../src/artifacts/bundle.ts";
import { buildDownloadSettings } from "../../src/artifacts/download-settings.ts";
import { buildBasicAuthorization } from "../../src/artifacts/http.ts";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { listReleases } from "../../src/blueprint/compile.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { PACKAGED_KUBERNETES } from "../../src/lab/defaults.ts";
import { packagesBundle } from "../../src/lab/index.ts";
import { buildClusterInput } from "../../src/spec/testing.ts";
import { waitUntil } from "../lab/support/cluster.ts";
import { runHelm, writeChart } from "../lab/support/helm.ts";
import { createSelfSigned } from "../lab/support/openssl.ts";

const PASSWORD = "chart secret:1";
const { authorization: AUTHORIZATION } = buildBasicAuthorization("ops", PASSWORD);
const directory = mkdtempSync(join(tmpdir(), "hawser-charts-"));
const tls = createSelfSigned("localhost");
const servers: Server[] = [];
const stopController = new AbortController();
const hosts = { repository: "", storage: "", registry: "" };
const storageAuthorizations: (string | undefined)[] = [];

function saveFile(name: string, content: string) {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

const caFile = saveFile("ca.pem", tls.pem);
const LOGIN = { username: "ops", password: { file: saveFile("password", PASSWORD) } };
const WRONG_LOGIN = { username: "ops", password: { file: saveFile("wrong", "not-the-secret") } };
const readArchive = () => readFileSync(join(directory, "test-1.0.0.tgz"));

async function startServer(getBody: (path: string, authorization?: string) => string | Buffer | undefined) {
  const server = createServer({ cert: tls.pem, key: tls.key }, ({ url = "", headers }, response) => {
    const body = getBody(url, headers.authorization);
    response.writeHead(body ? 200 : 401).end(body);
  });
  servers.push(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `localhost:${(server.address() as AddressInfo).port}`;
}

async function startRegistry() {
  const host = await startServer(() => undefined);
  await once(servers.pop()?.close(), "close");
  const port = Number(host.split(":")[1]);
  const htpasswd = join(directory, "htpasswd");
  await execa("htpasswd", ["-ciB", "-C", "4", htpasswd, "ops"], { input: PASSWORD });
  const config = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(directory, "registry") } },
    http: { addr: `127.0.0.1:${port}`, tls: { certificate: caFile, key: saveFile("key.pem", tls.key) } },
    auth: { htpasswd: { realm: "test", path: htpasswd } },
  };
  const options = { cancelSignal: stopController.signal, reject: false };
  void execa("docker-registry", ["serve", saveFile("registry.json", JSON.stringify(config))], options);
  await waitUntil("the registry", async () => expect(await isListening("127.0.0.1", port)).toBe(true));
  return host;
}

beforeAll(async () => {
  await runHelm(directory, "", ["package", await writeChart(join(directory, "chart"), []), "-d", directory]);
  hosts.storage = await startServer((_, authorization) => {
    storageAuthorizations.push(authorization);
    return readArchive();
  });
  const buildEntries = (name: string, url: string) => [{ apiVersion: "v2", name, version: "1.0.0", urls: [url] }];
  const entries = {
    test: buildEntries("test", "test.tgz"),
    far: buildEntries("far", `https://${hosts.storage}/far.tgz`),
  };
  hosts.repository = await startServer((path, authorization) => {
    if (authorization !== AUTHORIZATION) return undefined;
    return path.endsWith(".tgz") ? readArchive() : JSON.stringify({ apiVersion: "v1", entries });
  });
  hosts.registry = await startRegistry();
  const push = ["push", join(directory, "test-1.0.0.tgz"), `oci://${hosts.registry}/charts`, `--ca-file=${caFile}`];
  await runHelm(directory, "", [...push, "--username=ops", `--password=${PASSWORD}`]);
});

afterAll(() => {
  stopController.abort();
  for (const server of servers) server.close();
  rmSync(directory, { recursive: true });
});

async function pullChart(addon: object, registryLogin: object = {}) {
  const registries = {
    [hosts.repository]: { caFile, ...registryLogin },
    [hosts.registry]: { caFile, ...registryLogin },
  };
  const spec = parseSpec(
    buildClusterInput({ registries, addons: [{ name: "a", chart: "test", version: "1.0.0", ...addon }] }),
  );
  const settings = {
    ...buildDownloadSettings(spec),
    proxyUrl: undefined,
    cacheDirectory: join(directory, "helm-cache"),
  };
  const bundle = await openBundle(await packagesBundle(PACKAGED_KUBERNETES));
  const { source } = listReleases(spec, buildAssumedFacts(spec)).find(({ name }) => name === "a");
  const path = join(directory, "pulled.tgz");
  if (existsSync(path)) rmSync(path);
  await new Helm({ spec, settings, bundle }).pull(source, path);
  return readFileSync(path);
}

const REPOSITORIES = {
  https: () => `https://${hosts.repository}/charts`,
  oci: () => `oci://${hosts.registry}/charts`,
};

it.each(["https", "oci"] as const)("pulls from an %s repository with the add-on's login only", async (scheme) => {
  const repo = REPOSITORIES[scheme]();
  expect(await pullChart({ repo, ...LOGIN })).toEqual(readArchive());
  await expect(pullChart({ repo })).rejects.toThrow(/401|credential not found/);
  const { message } = await pullChart({ repo, ...WRONG_LOGIN }).catch((error) => error);
  expect(message).toContain("401");
  expect(message).not.toContain("not-the-secret");
});

it("takes an OCI repository's login from `registries`, but not an HTTPS repository's", async () => {
  expect(await pullChart({ repo: REPOSITORIES.oci() }, LOGIN)).toEqual(readArchive());
  await expect(pullChart({ repo: REPOSITORIES.https() }, LOGIN)).rejects.toThrow("401");
});

it("sends no login to another server that the index names", async () => {
  await pullChart({ repo: REPOSITORIES.https(), chart: "far", ...LOGIN });
  expect(storageAuthorizations).toEqual([undefined]);
});
