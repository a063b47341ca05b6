/** The add-ons step with the real Helm and a real API server. No controller runs, so no chart here waits for a pod. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, it, vi } from "vitest";
import { listActiveRevisions, updateRevision } from "../../src/addons/helm-storage.ts";
import { openBundle } from "../../src/artifacts/bundle.ts";
import type { Bundle } from "../../src/artifacts/types.ts";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { compileBlueprint } from "../../src/blueprint/compile.ts";
import { getObjectKey } from "../../src/blueprint/objects.ts";
import { isOfAddon } from "../../src/blueprint/release-objects.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { planReleases } from "../../src/execute/plan-charts.ts";
import { planObjectSteps } from "../../src/execute/steps/objects.ts";
import { RelayTarget } from "../../src/kube/relay.ts";
import { PACKAGED_KUBERNETES } from "../../src/lab/defaults.ts";
import { packagesBundle } from "../../src/lab/index.ts";
import { withoutMovedObjects } from "../../src/plan/diff/charts.ts";
import { diffObjects, listDesiredLiveObjects } from "../../src/plan/diff/objects.ts";
import { buildClusterInput } from "../../src/spec/testing.ts";
import { formatError } from "../../src/util/errors.ts";
import { type ApiServer, startApiServer } from "../lab/support/api-server.ts";
import { runHelm, writeChart } from "../lab/support/helm.ts";

const directory = mkdtempSync(join(tmpdir(), "hawser-releases-"));
let api: ApiServer;
let bundle: Bundle;
let namespace = "";
let testCount = 0;
let recordedRefs = [];

beforeAll(async () => {
  vi.stubEnv("XDG_CACHE_HOME", directory);
  [api, bundle] = await Promise.all([startApiServer(), packagesBundle(PACKAGED_KUBERNETES).then(openBundle)]);
});
beforeEach(async () => {
  namespace = `test-${++testCount}`;
  recordedRefs = [];
  await api.kube.create("/api/v1/namespaces", { metadata: { name: namespace } });
});
afterAll(async () => {
  await api.stop();
  rmSync(directory, { recursive: true });
});

async function relay(request) {
  const options = () => ({ ca: api.ca, headers: { authorization: `Bearer ${api.token}` } });
  const target = new RelayTarget({ server: api.server, options });
  const response = await target.send(request);
  const { watchId } = response;
  if (watchId === undefined) return response;
  return {
    ...response,
    watch: { read: () => target.readWatch(watchId), close: async () => target.closeWatch(watchId) },
  };
}

async function plan(...addons: object[]) {
  const { kube } = api;
  const input = {
    addons: addons.map((addon) => ({ name: "db", namespace, ...addon })),
    upgrade: { timeoutSeconds: 30 },
  };
  const spec = parseSpec(buildClusterInput(input));
  const run = { spec, kube, relay, connections: { artifactProvider: { bundle } }, note() {} };
  const secrets = await kube.list(`/api/v1/namespaces/${namespace}/secrets?labelSelector=hawser.io/revision`);
  const helmReleases = secrets.map(({ metadata }) => ({ name: metadata.labels.name, namespace }));
  const live = (await Promise.all(recordedRefs.map((ref) => kube.read(ref)))).filter(Boolean);
  const cluster = { objects: Object.fromEntries(live.map((object) => [getObjectKey(object), object])), helmReleases };
  const { facts, charts } = await planReleases(
    run,
    { cluster, applied: { objects: recordedRefs } },
    buildAssumedFacts(spec),
  );
  const blueprint = compileBlueprint(spec, facts);
  const desired = blueprint.objects.filter((object) => isOfAddon(object, blueprint.releases));
  const objects = await diffObjects(desired, cluster.objects, kube);
  const diffs = withoutMovedObjects(
    { objects, charts },
    listDesiredLiveObjects(desired, cluster.objects, objects.apply),
  );
  const [step] = planObjectSteps({ ...diffs, blueprint, schedule: { deferred: [], skipped: [] }, nodeStates: [] });
  return {
    changes: step?.effects.map(({ action, target }) => `${action} ${target.replace(`${namespace}/`, "")}`) ?? [],
    notes: charts.flatMap(({ notes }) => notes),
    async apply() {
      await step?.run(run);
      recordedRefs = desired;
    },
  };
}

/** Also checks that a second plan is empty. */
async function up(...addons: object[]) {
  const result = await plan(...addons);
  await result.apply();
  expect((await plan(...addons)).changes).toEqual([]);
  return result;
}

const createChart = (...templates: string[]) => writeChart(mkdtempSync(join(directory, "chart-")), templates);
const buildTemplate = (kind: string, name: string, rest = "") =>
  `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${rest}\n`;
const withCondition = (condition: string, template: string) => `{{- if ${condition} }}\n${template}{{- end }}\n`;
const getPath = (resource: string) => `/api/v1/namespaces/${namespace}/${resource}`;
const readSecret = async (name: string, key: string) =>
  atob((await api.kube.get(getPath(`secrets/${name}`))).data[key]);
const runUserHelm = (...args: string[]) => runHelm(directory, api.kubeconfig, [...args, `--namespace=${namespace}`]);
const isPresent = async (resource: string) => {
  const object = await api.kube.get(getPath(resource));
  return object !== undefined && !object.metadata.deletionTimestamp;
};

const PASSWORD = `{{- $password := randAlphaNum 24 }}
${buildTemplate("Secret", "db", "stringData:\n  password: {{ $password | quote }}\n  url: db://{{ $password }}@{{ .Values.host }}")}`;
const CLAIM_SPEC = "spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }";
const SETTINGS = buildTemplate("ConfigMap", "settings", "data: { host: '{{ .Values.host }}' }");

it("retains a password without lookup across an upgrade, a deleted Secret, a removal and a reinstall", async () => {
  const path = await createChart(PASSWORD, SETTINGS);
  await up({ path, values: { host: "a" } });
  const password = await readSecret("db", "password");
  const valuesFile = join(directory, 'values, "mine".yaml');
  writeFileSync(valuesFile, "\ufeffhost: b\r\n");
  const addon = { path, valuesFiles: [valuesFile] };
  expect((await up(addon)).notes.join()).toContain(
    `retains its generated values: Secret/${namespace}/db data.password`,
  );
  expect(await readSecret("db", "url")).toBe(`db://${password}@b`);

  await api.kube.remove(getPath("secrets/db"));
  expect((await up(addon)).changes).toEqual(["create Secret/db"]);
  expect((await up()).changes).toEqual(["delete Helm release db", "delete ConfigMap/settings", "update Secret/db"]);
  expect([await runUserHelm("list", "--short"), await isPresent("configmaps/settings")]).toEqual(["", false]);
  await up(addon);
  expect(await readSecret("db", "password")).toBe(password);
});

it("retains a password that was rotated by hand, and reverts other drift", async () => {
  const addon = { path: await createChart(PASSWORD, SETTINGS), values: { host: "a" } };
  await up(addon);
  await api.kube.patch(getPath("secrets/db"), { data: { password: btoa("rotated") } });
  await api.kube.patch(getPath("configmaps/settings"), { data: { host: "edited" } });
  await up(addon);
  expect([await readSecret("db", "password"), await readSecret("db", "url")]).toEqual(["rotated", "db://rotated@a"]);
  expect((await api.kube.get(getPath("configmaps/settings"))).data).toEqual({ host: "a" });
});

it("lets a chart look up, and instantiate the CRD of, an add-on that the same run installs before it", async () => {
  const definition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: gadgets.example.org }
spec:
  group: example.org
  scope: Cluster
  names: { kind: Gadget, plural: gadgets }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]`;
  const lookup = `{{ dig "data" "host" "absent" (lookup "v1" "ConfigMap" .Release.Namespace "settings") }}`;
  const consumer = await createChart(
    "apiVersion: example.org/v1\nkind: Gadget\nmetadata: { name: gadget }",
    buildTemplate("ConfigMap", "found", `data:\n  host: ${lookup}`),
  );
  const addon = { name: "consumer", path: consumer };
  await up({ path: await createChart(definition, SETTINGS), values: { host: "a" } }, addon);
  expect((await api.kube.get(getPath("configmaps/found"))).data).toEqual({ host: "a" });

  // The release can be removed although its manifest names a kind that no longer exists.
  await api.kube.remove("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.org");
  await vi.waitFor(async () => expect(await api.kube.get("/apis/example.org/v1")).toBeUndefined(), 10_000);
  await up();
  expect(await runUserHelm("list", "--short")).toBe("");
});

it("prunes what an upgrade drops, but no claim, no generated Secret and no object that another add-on takes", async () => {
  const token = `{{ dig "data" "token" (randAlphaNum 8 | b64enc) (lookup "v1" "Secret" .Release.Namespace "token") }}`;
  const templates = [
    buildTemplate("Secret", "token", `data:\n  token: ${token}`),
    buildTemplate("Secret", "static", "stringData: { a: b }"),
    buildTemplate("PersistentVolumeClaim", "data", CLAIM_SPEC),
    buildTemplate("ConfigMap", "moved"),
  ];
  const path = await createChart(SETTINGS, ...templates.map((text) => withCondition(".Values.isFull", text)));
  await up({ path, values: { isFull: true, host: "a" } });
  // From here on, `lookup` hides that the token is generated.
  await up({ path, values: { isFull: true, host: "b" } });
  const { uid } = (await api.kube.get(getPath("configmaps/moved"))).metadata;
  const notes = { name: "notes", objects: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "moved" } }] };
  const { changes } = await up({ path, values: { host: "b" } }, notes);
  expect(changes.filter((change) => change.startsWith("delete"))).toEqual(["delete Secret/static"]);
  const resources = ["secrets/static", "secrets/token", "persistentvolumeclaims/data"];
  expect(await Promise.all(resources.map(isPresent))).toEqual([false, true, true]);
  expect((await api.kube.get(getPath("configmaps/moved"))).metadata.uid).toBe(uid);
});

it("does not recreate a claim that is a hook", async () => {
  const hook = `  annotations: { helm.sh/hook: "pre-install,pre-upgrade" }\n${CLAIM_SPEC}`;
  const path = await createChart(SETTINGS, buildTemplate("PersistentVolumeClaim", "data", hook));
  await up({ path, values: { host: "a" } });
  await up({ path, values: { host: "b" } });
  await up();
  expect(await isPresent("persistentvolumeclaims/data")).toBe(true);
});

it("stops before Helm deletes an object that the plan did not list", async () => {
  const condition = 'not (lookup "v1" "ConfigMap" .Release.Namespace "switch")';
  const path = await createChart(SETTINGS, withCondition(condition, buildTemplate("ConfigMap", "optional")));
  await up({ path, values: { host: "a" } });
  const { apply } = await plan({ path, values: { host: "b" } });
  await api.kube.create(getPath("configmaps"), { metadata: { name: "switch" } });
  await expect(apply()).rejects.toThrow(
    `db: Helm would delete ConfigMap/${namespace}/optional, which the plan did not`,
  );
  expect(await isPresent("configmaps/optional")).toBe(true);
});

it("takes over the user's own release only once it is labelled, and never deletes its claim or its password", async () => {
  const claim = buildTemplate("PersistentVolumeClaim", "data", CLAIM_SPEC);
  const path = await createChart(PASSWORD, claim, SETTINGS);
  await runUserHelm("install", "db", path, "--set=host=a");
  const password = await readSecret("db", "password");
  const addon = { path, values: { host: "a" } };
  await expect(plan(addon)).rejects.toThrow(`the Helm release ${namespace}/db exists, and is not managed by Hawser`);
  expect((await plan()).changes).toEqual([]);
  await api.kube.patch(getPath("secrets/sh.helm.release.v1.db.v1"), {
    metadata: { labels: { "hawser.io/managed": "true" } },
  });
  await up(addon);
  expect(await readSecret("db", "password")).toBe(password);

  // This revision lacks Hawser's labels and resource policies.
  await runUserHelm("upgrade", "db", path, "--set=host=manual");
  expect((await plan(addon)).changes).toContain("update ConfigMap/settings");
  await up();
  const resources = ["configmaps/settings", "secrets/db", "persistentvolumeclaims/data"];
  expect(await Promise.all(resources.map(isPresent))).toEqual([false, true, true]);
});

it("rejects an object of the chart that exists and is unmanaged, also if it appears after the plan", async () => {
  const addon = { path: await createChart(SETTINGS) };
  const { apply } = await plan(addon);
  await api.kube.create(getPath("configmaps"), { metadata: { name: "settings" } });
  const message = `db: ConfigMap/${namespace}/settings: the object exists, and is not managed by Hawser`;
  await expect(apply()).rejects.toThrow(message);
  await expect(plan(addon)).rejects.toThrow(message);
});

it("resumes a failed install as an install and an interrupted upgrade, and shows no secret in an error", async () => {
  const path = await createChart(
    `${PASSWORD}---\n${buildTemplate("ConfigMap", "leaky", "  labels: { a: '{{ if .Values.isBroken }}-{{ $password }}{{ end }}' }")}`,
    buildTemplate("ConfigMap", "hook", "  annotations: { helm.sh/hook: post-install }"),
  );
  const message = await (await plan({ path, values: { isBroken: true } })).apply().catch(formatError);
  const password = await readSecret("db", "password");
  expect(message).toMatch(/^db: helm install failed: .*Invalid value: .*-\(hidden\)/s);
  expect(message).not.toContain(password);
  await up({ path });
  expect([await isPresent("configmaps/hook"), await readSecret("db", "password")]).toEqual([true, password]);

  const addon = { path, values: { host: "b" } };
  await up(addon);
  const [latest] = await listActiveRevisions(api.kube, { name: "db", namespace });
  await updateRevision(api.kube, latest, { status: "pending-upgrade" });
  const { data } = await api.kube.get(getPath("secrets/sh.helm.release.v1.db.v2"));
  const previous = {
    ...latest,
    secret: { ...latest.secret, data, metadata: { name: "sh.helm.release.v1.db.v2", namespace } },
  };
  await updateRevision(api.kube, previous, { status: "deployed" });
  await up(addon);
  const history = JSON.parse(await runUserHelm("history", "db", "--output=json"));
  expect(history.map(({ status }) => status)).toEqual(["failed", "superseded", "failed", "deployed"]);
});

it("names a password that a new chart generates under another key", async () => {
  await up({ path: await createChart(PASSWORD) });
  const { notes } = await plan({ path: await createChart(PASSWORD.replace("  password:", "  secret:")) });
  expect(notes).toContain(`db generates new values: Secret/${namespace}/db data.secret.`);
});

it("does not quote a value from valuesFiles that breaks the chart's YAML", async () => {
  const valuesFile = join(directory, "secret.yaml");
  writeFileSync(valuesFile, 'password: "*hunter22"');
  const path = await createChart(buildTemplate("Secret", "db", "stringData:\n  a: {{ .Values.password }}"));
  const message = await plan({ path, valuesFiles: [valuesFile] }).catch(formatError);
  expect(message).toMatch(/^db: helm template failed: .*\(hidden\)/);
  expect(message).not.toContain("hunter22");
});

it("renews a generated certificate that is about to expire, with its key, and retains the password", async () => {
  const authority = `{{- $ca := genCA "db" 40 }}
${buildTemplate("Secret", "ca", "stringData:\n  crt: {{ $ca.Cert | quote }}\n  key: {{ $ca.Key | quote }}")}`;
  const addon = { path: await createChart(PASSWORD, authority) };
  await up(addon);
  const readValues = () =>
    Promise.all([readSecret("db", "password"), readSecret("ca", "crt"), readSecret("ca", "key")]);
  const before = await readValues();
  const realNow = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => realNow() + 30 * 86_400_000);
  const { notes, apply } = await plan(addon);
  await apply().finally(() => clock.mockRestore());
  expect(notes.join()).toContain("db has an expiring certificate");
  expect((await readValues()).map((value, index) => value === before[index])).toEqual([true, false, false]);
});

it("does not let Helm delete an object that a new chart turns into a hook", async () => {
  const buildChart = (rest: string) => createChart(SETTINGS, buildTemplate("ConfigMap", "state", rest));
  await up({ path: await buildChart("") });
  const { changes } = await up({ path: await buildChart("  annotations: { helm.sh/hook: pre-install }") });
  expect(changes.filter((change) => change.startsWith("delete"))).toEqual([]);
  expect(await isPresent("configmaps/state")).toBe(true);
});

it("does not quote an inline password that the chart's schema rejects", async () => {
  const path = await createChart(SETTINGS);
  const rule = { pattern: "^[0-9]+$" };
  writeFileSync(join(path, "values.schema.json"), JSON.stringify({ properties: { password: rule, host: rule } }));
  const message = await plan({ path, values: { password: "hunter22", host: "example" } }).catch(formatError);
  expect(message).toContain("'example' does not match");
  expect(message).not.toContain("hunter22");
});

it("renews a certificate that lacks a new host name, but no key that is not a certificate's", async () => {
  const path = await createChart(
    `{{- $tls := genSignedCert "db" nil (list .Values.host) 40 (genCA "db-ca" 40) }}
${buildTemplate("Secret", "tls", "stringData:\n  crt: {{ $tls.Cert | quote }}\n  key: {{ $tls.Key | quote }}")}`,
    buildTemplate("Secret", "signing", 'stringData:\n  key: {{ genPrivateKey "ecdsa" | quote }}'),
  );
  await up({ path, values: { host: "a" } });
  const signingKey = await readSecret("signing", "key");
  await up({ path, values: { host: "b" } });
  const certificate = new X509Certificate(await readSecret("tls", "crt"));
  expect.soft(certificate.subjectAltName).toBe("DNS:b");
  expect(certificate.checkPrivateKey(createPrivateKey(await readSecret("tls", "key")))).toBe(true);
  const realNow = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => realNow() + 30 * 86_400_000);
  await (await plan({ path, values: { host: "b" } })).apply().finally(() => clock.mockRestore());
  expect(await readSecret("tls", "crt")).not.toBe(certificate.toString());
  expect(await readSecret("signing", "key")).toBe(signingKey);
});

it("hashes a password that changed in the values, unless the hash may be of a generated one", async () => {
  const hash = buildTemplate("Secret", "auth", 'stringData:\n  users: {{ htpasswd "admin" .Values.password | quote }}');
  const path = await createChart(hash, withCondition(".Values.host", PASSWORD));
  const readHash = () => readSecret("auth", "users");
  await up({ path, values: { password: "first-password" } });
  const firstHash = await readHash();
  await up({ path, values: { password: "first-password", replicas: 2 } });
  expect(await readHash()).toBe(firstHash);
  await up({ path, values: { password: "second-password" } });
  const secondHash = await readHash();
  expect(secondHash).not.toBe(firstHash);
  const { notes } = await up({ path, values: { password: "third-password", host: "a" } });
  expect(await readHash()).toBe(secondHash);
  expect(notes.join()).toContain(`edit the live object to replace one: Secret/${namespace}/auth data.users`);
});

it("does not revert an empty placeholder that a controller has filled", async () => {
  const webhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: placeholder }
webhooks:
  - name: db.example.org
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: { caBundle: "", service: { name: db, namespace: db } }`;
  const addon = { path: await createChart(buildTemplate("Secret", "tls", 'data: { key: "" }'), webhook) };
  await up(addon);
  await api.kube.patch(getPath("secrets/tls"), { data: { key: btoa("injected") } });
  const webhookPath = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/placeholder";
  const { webhooks } = await api.kube.get(webhookPath);
  webhooks[0].clientConfig.caBundle = btoa("injected");
  await api.kube.patch(webhookPath, { webhooks });
  expect((await plan(addon)).changes).toEqual([]);
});

it("adopts an object whose name Hawser 0.1.0 generated, with its password and without hooks", async () => {
  const path = await createChart(
    buildTemplate("Secret", "db-{{ randAlpha 8 | lower }}", "data: { password: {{ randAlpha 12 | b64enc }} }"),
    SETTINGS,
    buildTemplate("ConfigMap", "hook", "  annotations: { helm.sh/hook: pre-upgrade }"),
  );
  const labels = { "hawser.io/managed": "true", "hawser.io/release": "db" };
  const values = { "Secret 0 metadata name": "db-old", "Secret 0 data password": btoa("old") };
  recordedRefs = [
    ["Secret", namespace, "db-old", { password: btoa("old") }],
    ["ConfigMap", namespace, "settings", { host: "a" }],
    ["Secret", "kube-system", "hawser-release-db", { generated: btoa(JSON.stringify({ values })) }],
  ].map(([kind, namespace, name, data]) => ({ apiVersion: "v1", kind, metadata: { name, namespace, labels }, data }));
  for (const object of recordedRefs) await api.kube.apply(object);
  const { changes } = await up({ path, values: { host: "a" } });
  expect(changes).toEqual([
    "update Helm release db",
    "update Secret/db-old",
    "update ConfigMap/settings",
    "delete Secret/kube-system/hawser-release-db",
  ]);
  expect(await readSecret("db-old", "password")).toBe("old");
});
