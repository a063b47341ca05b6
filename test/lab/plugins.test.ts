/** What plugins and charts put into a cluster, against a real API server. */
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import { partition, uniqBy } from "es-toolkit";
import { create } from "tar";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { type ExpandOptions, ReleaseExpander } from "../../src/addons/index.ts";
import { openBundle, readBlob } from "../../src/artifacts/bundle.ts";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { compileBlueprint, listReleases } from "../../src/blueprint/compile.ts";
import { NAME as INGRESS_NAME } from "../../src/blueprint/components/ingress/traefik.ts";
import { getObjectKey } from "../../src/blueprint/objects.ts";
import { NETWORKS, UPSTREAM_OUTLINES } from "../../src/blueprint/plugins/testing.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { PACKAGED_KUBERNETES } from "../../src/lab/defaults.ts";
import { packagesBundle } from "../../src/lab/index.ts";
import { checkExternalServices } from "../../src/plan/preconditions/external-services.ts";
import { buildClusterInput } from "../../src/spec/testing.ts";
import type { KubeObject } from "../../src/util/kube-object.ts";
import { type ApiServer, startApiServer } from "./support/api-server.ts";

let api: ApiServer;
beforeAll(async () => {
  api = await startApiServer({ flags: ["--service-cluster-ip-range=10.96.0.0/12,fd00:20::/112"] });
});
afterAll(() => api.stop());

describe("under strict validation, the API server", () => {
  const validatedObjects = new Set<string>();

  it.each(NETWORKS)("takes the objects of %s", async (_, cluster) => {
    const spec = parseSpec(cluster);
    const { objects } = compileBlueprint(spec, { ...buildAssumedFacts(spec), releases: UPSTREAM_OUTLINES });
    // The definitions of Calico's and Cilium's own kinds come with their releases.
    const newObjects = objects.filter(
      (object) => !/calico|cilium/.test(object.apiVersion) && !validatedObjects.has(JSON.stringify(object)),
    );
    const [namespaces, rest] = partition(newObjects, ({ kind }) => kind === "Namespace");
    for (const namespace of namespaces) await api.kube.apply(namespace);
    const stored = await Promise.all(rest.map((object) => api.kube.apply(object, { dryRun: true })));
    expect(stored.map(getObjectKey)).toEqual(uniqBy(rest, getObjectKey).map(getObjectKey));
    for (const object of newObjects) validatedObjects.add(JSON.stringify(object));
  });

  it("refuses a misspelled field, so the tests above can fail", async () => {
    const object = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "x" }, automountToken: false };
    await expect(api.kube.apply(object, { dryRun: true })).rejects.toThrow("field not declared in schema");
  });
});

it("under CIS with Cilium, the API server and `up` reject the same external Services", async () => {
  const spec = parseSpec(buildClusterInput({ profile: "cis", network: { plugin: "cilium" } }));
  const blueprint = compileBlueprint(spec, buildAssumedFacts(spec));
  const policyObjects = blueprint.objects.filter(({ metadata }) => metadata.name === "hawser-external-services");
  const buildService = (name: string, fields: object, metadata = {}): KubeObject => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace: "kube-system", ...metadata },
    spec: { ports: [{ port: 80 }], ...fields },
  });
  const nodePort = { type: "NodePort" };
  const allowed = [
    buildService("internal", {}),
    buildService(INGRESS_NAME, nodePort),
    buildService("annotated", nodePort, { annotations: { "hawser.io/allow-any-client": "true" } }),
    buildService("unguarded", nodePort, { namespace: "default" }),
  ];
  const forbidden = [
    buildService("a", nodePort, { annotations: { "hawser.io/allow-any-client": "false" } }),
    buildService("b", { type: "LoadBalancer" }),
    buildService("c", { externalIPs: ["198.51.100.200"] }),
  ];
  const services = [...allowed, ...forbidden];
  for (const service of services) await api.kube.apply(service);
  const checkServices = (desiredObjects: KubeObject[]) =>
    checkExternalServices(
      api.kube,
      blueprint,
      Object({ apply: desiredObjects.map((desired) => ({ desired })), prune: [] }),
    );
  expect(await checkServices([])).toEqual([]);
  expect((await checkServices(policyObjects)).map(({ message }) => message)).toEqual([
    expect.stringMatching(/Services: kube-system\/a, kube-system\/b, kube-system\/c$/),
  ]);
  for (const service of services) await api.kube.delete(service);

  const terminating = buildService("terminating", nodePort, { finalizers: ["example.org/cleanup"] });
  await api.kube.apply(terminating);
  await api.kube.delete(terminating);

  for (const object of policyObjects) await api.kube.apply(object);
  for (const service of forbidden) {
    await vi.waitFor(
      () => expect(api.kube.apply(service, { dryRun: true })).rejects.toThrow("bypasses NetworkPolicy"),
      10_000,
    );
  }
  for (const service of allowed) await api.kube.apply(service);
  await api.kube.patch("/api/v1/namespaces/kube-system/services/terminating", { metadata: { finalizers: null } });
  await expect(api.kube.apply(buildService("internal", nodePort))).rejects.toThrow("bypasses NetworkPolicy");
});

describe("a built-in chart from a repository, through real Helm", () => {
  const directory = mkdtempSync(join(tmpdir(), "hawser-chart-"));
  const server = createServer();
  const requests: string[] = [];
  let repo = "";

  beforeAll(async () => {
    const bundle = await openBundle(await packagesBundle(PACKAGED_KUBERNETES));
    const helm = bundle.files.find(({ name }) => name === "helm") ?? expect.fail("the lab's bundle has no Helm");
    const entries = { shop: [{ apiVersion: "v2", name: "shop", version: "1.0.0", urls: ["shop.tgz"] }] };
    server.on("request", ({ url = "" }, response) => {
      requests.push(url);
      if (url === "/index.yaml") response.end(JSON.stringify({ apiVersion: "v1", entries }));
      else if (url === "/shop.tgz")
        create({ gzip: true, cwd: join(import.meta.dirname, "fixtures") }, ["chart"]).pipeTo(Writable.toWeb(response));
      else if (url.endsWith(".sha256sum")) response.end(helm.sha256);
      else readBlob(bundle, helm).pipe(response);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    repo = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  });
  afterAll(() => {
    server.close();
    rmSync(directory, { recursive: true });
  });

  async function expand(addon: object, cluster: ExpandOptions["cluster"] = { kube: api.kube }) {
    const shop = { name: "shop", repo: "https://charts.example.org", chart: "shop", version: "1.0.0", ...addon };
    const spec = parseSpec(
      buildClusterInput({ addons: [shop], versions: { helm: "4.2.1" }, artifacts: { mirrors: { helm: repo } } }),
    );
    const facts = buildAssumedFacts(spec);
    const served = listReleases(spec, facts).map((release) => ({
      ...release,
      essential: true,
      source: { ...release.source, repo },
    }));
    const expander = new ReleaseExpander({ spec, settings: { noProxy: [], cacheDirectory: join(directory, "cache") } });
    const { objects } = compileBlueprint(spec, { ...facts, ...(await expander.expand(served, { cluster })) });
    return objects.filter(({ metadata }) => metadata.labels?.["hawser.io/release"] === "shop");
  }
  const getSecretValue = (objects: KubeObject[], key: string) =>
    atob(Object(objects.find((object) => getObjectKey(object) === "Secret/default/shop")?.data)[key]);
  const listJobs = (objects: KubeObject[]) => objects.filter(({ kind }) => kind === "Job");
  let installed: KubeObject[] = [];

  it("is downloaded once, and renders the same objects again", async () => {
    installed = await expand({});
    for (const object of installed) await vi.waitFor(() => api.kube.apply(object), 10_000);
    requests.length = 0;
    expect(await expand({})).toEqual(installed);
    expect(requests).toEqual([]);
  });

  it("leaves no generated secret in the cache", () => {
    const entries = readdirSync(join(directory, "cache"), { recursive: true, withFileTypes: true });
    const files = entries
      .filter((entry) => entry.isFile())
      .map((entry) => readFileSync(join(entry.parentPath, entry.name)));
    expect(files).not.toEqual([]);
    for (const key of ["password", "ca.key", "url"])
      expect(files.some((bytes) => bytes.includes(btoa(getSecretValue(installed, key))))).toBe(false);
  });

  it("runs its install hook once, and never its delete hook", () => {
    expect(listJobs(installed).map(({ metadata }) => metadata.name)).toEqual([
      expect.stringMatching(/^migrate-\w{8}$/),
    ]);
    expect(listJobs(installed)[0]?.spec).not.toHaveProperty("ttlSecondsAfterFinished");
  });

  it("keeps its password and keys when its values change, and runs its upgrade hook anew", async () => {
    const path = join(directory, 'values, "mine".yaml');
    writeFileSync(path, "\ufeffgreeting: changed\r\n");
    const changed = await expand({ valuesFiles: [path] });
    const password = getSecretValue(installed, "password");
    expect(getSecretValue(changed, "password")).toBe(password);
    expect(getSecretValue(changed, "ca.key")).toBe(getSecretValue(installed, "ca.key"));
    expect(getSecretValue(changed, "url")).toBe(`postgres://shop:${password}@database.example.org/changed`);
    expect(listJobs(changed).map(getObjectKey)).not.toEqual(listJobs(installed).map(getObjectKey));
  });

  it("keeps the password of an installation that Hawser did not make", async () => {
    await api.kube.patch("/api/v1/namespaces/default/secrets/shop", { data: { password: btoa("earlier") } });
    expect(getSecretValue(await expand({}), "password")).toBe("earlier");
  });

  it("is left out while the cluster that holds its password is unreachable", async () => {
    expect(await expand({}, "unavailable")).toEqual([]);
  });

  it("reports Helm's error", async () => {
    await expect(expand({ version: "2.0.0" })).rejects.toThrow(/^shop: helm pull failed: .*"2.0.0" not found/);
  });
});
