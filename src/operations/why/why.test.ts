import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { formatAnswer } from "../../cli/why-text.ts";
import { UsageError } from "../../util/errors.ts";
import { buildAnswer } from "./answer.ts";
import { why } from "./index.ts";
import { loadManifestInventory } from "./manifests.ts";
import { parseQuestion } from "./question.ts";

const SHOP = "test/fixtures/why/shop.yaml";
const shop = readFileSync(SHOP, "utf8");
const root = mkdtempSync(join(tmpdir(), "hawser-why-"));
afterAll(() => rmSync(root, { recursive: true }));

function writeManifests(files: Record<string, unknown>) {
  const manifests = mkdtempSync(join(root, "case-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(manifests, name)), { recursive: true });
    writeFileSync(join(manifests, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return manifests;
}
function runWhy(line: string, manifests = SHOP) {
  const [from = "", to = "", port = ""] = line.split(" ");
  return why({ manifests }, from, to, port);
}
const buildPolicy = (spec: object, apiVersion = "networking.k8s.io/v1") => ({
  apiVersion,
  kind: "NetworkPolicy",
  metadata: { name: "extra", namespace: "shop" },
  spec,
});
const writeManifestsWithPolicy = (spec: object) =>
  writeManifests({ "shop.yaml": shop, "extra.json": buildPolicy(spec) });

describe("why", () => {
  it.each([
    ["shop/web shop/db 5432", true],
    ["shop/web shop/db sql", true],
    ["shop/web shop/db tcp/5432", true],
    ["shop/web shop/db 5432/udp", false],
    ["shop/db shop/db 5432", false],
    ["198.51.100.7 service:shop/web 80", true],
    ["198.51.100.7 shop/web 80", false],
    ["198.51.100.200 svc:shop/web 80", false],
    ["shop/db [2001:db8::1] 443", true],
  ])("%s is allowed: %s", async (line, allowed) => expect((await runWhy(line)).allowed).toBe(allowed));

  it("names the rule that admits", async () => {
    expect(formatAnswer(await runWhy("shop/web shop/db sql")).split("\n")).toEqual([
      "Allowed: shop/web to shop/db on 5432/TCP",
      "",
      "Egress from shop/web: open, since no policy isolates it",
      "Ingress to shop/db: allowed",
      "  shop/db admits it by spec.ingress[0]",
    ]);
  });

  it("names the policies that isolate, and exits with 1", async () => {
    const args = ["dist/hawser.cjs", "why", "web", "db", "22", "-n", "shop", "--manifests", SHOP];
    const { exitCode, stdout } = await execa(process.execPath, args, { reject: false });
    expect(exitCode).toBe(1);
    expect(stdout).toContain("shop/default-deny isolates the pod, and has no rule for this peer");
    expect(stdout).toContain("shop/db admits this peer by spec.ingress[0], but not on this port");
  });

  it.each(["shop/db shop/web 81/sctp", "shop/db 192.0.2.1 53/udp", "2001:db8::1 shop/db 22"])(
    "prints policies that admit %s, and no other port",
    async (line) => {
      const files = { "shop.yaml": shop, "extra.json": buildPolicy({ policyTypes: ["Egress"] }) };
      const text = formatAnswer(await runWhy(line, writeManifests(files)));
      const remediated = writeManifests({
        ...files,
        "remedy.yaml": text.slice(text.indexOf("apiVersion")).split("\n\n")[0],
      });
      expect((await runWhy(line, remediated)).allowed).toBe(true);
      expect((await runWhy(line.replace(/ \d+(\/\w+)?$/, " 9"), remediated)).allowed).toBe(false);
    },
  );

  it("reports the address assumed for a pod without an address", async () => {
    const { allowed, notes } = await runWhy(
      "shop/db shop/web 1",
      writeManifestsWithPolicy({ ingress: [{ from: [{ ipBlock: { cidr: "0.0.0.0/0" } }] }] }),
    );
    expect(allowed).toBe(true);
    expect(notes).toContain("shop/db has no address, so each ipBlock was tried against 10.244.0.2.");
  });

  it.each([
    ["shop/wbe shop/db 80", "There is no pod or workload shop/wbe.", "Did you mean shop/web?"],
    ["web shop/db 80", "There is no pod or workload default/web.", "Did you mean shop/web?"],
    ["shop/web service:shop/web 81", "The Service shop/web has no port 81.", "It has 80/TCP."],
    ["shop/web shop/db http", "shop/db has no port http.", "It has 5432/TCP (sql)."],
    ["shop/web shop/db 65536", "is not a port", "from 1 to 65535"],
    ["shop/web shop/db 1/icmp", "is not a port", "/udp"],
    ["10.0.0.0/8 shop/db 80", "names no pod", "one IP address"],
    ["10.0.0.256 shop/db 80", "names no pod", "one IP address"],
    ["../../x shop/db 80", "names no pod", "NAMESPACE/POD"],
    ["192.0.2.1 2001:db8::1 80", "192.0.2.1 has no IPv6 address.", "one family"],
  ])("refuses %s", async (line, message, fix) => {
    await expect(runWhy(line)).rejects.toMatchObject({
      message: expect.stringContaining(message),
      fix: expect.stringContaining(fix),
    });
  });
});

describe("manifests", () => {
  const objects = parseAllDocuments(shop).map((document) => document.toJS());

  it.each([
    ["a byte-order mark and CRLF", { "a.yaml": `\ufeff${shop.replaceAll("\n", "\r\n")}` }],
    ["a List in JSON", { "a.json": { apiVersion: "v1", kind: "List", items: objects } }],
    [
      "directories, duplicates and other files",
      { "x/a.yml": shop, "b.yaml": shop, "c.yaml": "a: 1", ".git/d.yaml": "{" },
    ],
    ["keys without a value", { "a.yaml": shop.replace("podSelector: {}", "podSelector:\n  ingress:\n  egress:") }],
  ])("reads %s", async (_, files) => {
    const line = "shop/web shop/db 22";
    expect(await runWhy(line, writeManifests(files))).toEqual(await runWhy(line));
  });

  it.each([
    [{ ingress: [{ form: [] }] }, 'spec.ingress[0]: Unrecognized key: "form"'],
    [{ podSelector: { app: "db" } }, 'spec.podSelector: Unrecognized key: "app"'],
    [{ podSelector: { matchLabels: { version: 1 } } }, "put it in quotes"],
    [{ ingress: [{ from: [{ namespaceSelector: null }] }] }, "a selector for everything is written {}"],
    [{ ingress: [{ ports: [{ port: "80" }] }] }, "without quotes"],
    [{ ingress: [{ ports: [{ port: 90, endPort: 80 }] }] }, "endPort needs a port"],
    [{ egress: [{ to: [{ ipBlock: { cidr: "10.0.0.0/8", except: ["11.0.0.0/16"] } }] }] }, "a part of the cidr"],
  ])("refuses %j, as the API server would", async (spec, message) => {
    const error = await runWhy("shop/web shop/db 22", writeManifestsWithPolicy(spec)).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain("extra.json:1: NetworkPolicy shop/extra: ");
    expect(error.message).toContain(message);
  });

  it("refuses two versions of an object, and unbuilt Kustomize input", async () => {
    const duplicated = writeManifests({ "a.yaml": shop, "b.yaml": shop.replace("port: sql", "port: 1") });
    await expect(runWhy("shop/web shop/db 22", duplicated)).rejects.toThrow(
      "NetworkPolicy shop/db is also defined, differently",
    );
    const unbuilt = writeManifests({ "a.yaml": shop, "kustomization.yaml": "namespace: other" });
    await expect(runWhy("shop/web shop/db 22", unbuilt)).rejects.toThrow("kubectl kustomize");
  });

  it("does not evaluate a NetworkPolicy of another API group", async () => {
    const calico = writeManifests({ "a.yaml": shop, "b.json": buildPolicy({ ingress: [{}] }, "projectcalico.org/v3") });
    expect(await runWhy("shop/web shop/db 22", calico)).toMatchObject({
      allowed: false,
      denied: ["ingress"],
      uncertainties: [expect.stringContaining("NetworkPolicy of projectcalico.org/v3 is not evaluated")],
    });
  });
});

describe("the output of kubectl get", () => {
  const buildPod = (name: string, podIP: string, labels: object, phase = "Running") => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name,
      namespace: "shop",
      labels: { ...labels, "pod-template-hash": "5d9" },
      ownerReferences: [{ name: "web-5d9", controller: true }],
    },
    spec: { nodeName: "a" },
    status: { phase, podIP },
  });
  const buildNode = (name: string, index: number) => ({
    apiVersion: "v1",
    kind: "Node",
    metadata: { name },
    spec: { podCIDRs: [`10.244.${index}.0/24`] },
    status: { addresses: [{ type: "InternalIP", address: `198.51.100.${index + 1}` }] },
  });
  const items = [
    buildPod("web-5d9-done", "10.244.0.2", {}, "Succeeded"),
    buildPod("web-5d9-a", "10.244.0.2", { app: "web" }),
    buildPod("web-5d9-b", "10.244.0.3", { app: "quarantine" }),
    ...["a", "b"].map(buildNode),
  ];
  const dump = writeManifests({ "shop.yaml": shop, "dump.json": { kind: "List", items } });

  it("resolves an address to the running pod that has it", async () => {
    expect(await runWhy("10.244.0.2 shop/db 5432", dump)).toMatchObject({ allowed: true, from: "shop/web-5d9-a" });
  });

  it("denies a workload if it denies any of its pods", async () => {
    const { allowed, from, remedies } = await runWhy("shop/web shop/db 5432", dump);
    expect([allowed, from]).toEqual([false, "shop/web-5d9-b"]);
    expect(JSON.stringify(remedies)).not.toContain("pod-template-hash");
  });

  it("evaluates a node by the source address that the network assigns, and warns where that is unknown", async () => {
    expect(await runWhy("node:a shop/web-5d9-b 1", dump)).toMatchObject({ allowed: true, exemption: "own node" });
    const question = parseQuestion("node:b", "shop/web-5d9-a", "8080");
    const inventory = loadManifestInventory(dump);
    expect(buildAnswer(inventory, question, { hostSource: "node-address" })).toMatchObject({
      allowed: true,
      notes: [],
    });
    expect(buildAnswer(inventory, question, { hostSource: "subnet-address" })).toMatchObject({
      allowed: false,
      notes: [],
    });
    expect(buildAnswer(inventory, question).notes).toEqual([expect.stringContaining("the source 10.244.1.0")]);
  });
});

describe("common manifest variants", () => {
  const buildWorkload = (kind: string, metadata: object, spec = {}) => ({
    apiVersion: kind.endsWith("Job") ? "batch/v1" : "apps/v1",
    kind,
    metadata: { namespace: "shop", ...metadata },
    spec: kind === "CronJob" ? { jobTemplate: { spec: { template: {} } } } : { template: {}, ...spec },
  });
  const writeManifestsAllowing = (matchLabels: object, other: object) =>
    writeManifests({
      "shop.yaml": shop,
      "other.json": other,
      "extra.json": buildPolicy({ podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels } }] }] }),
    });

  it("adds the job-name label to a Job's pods", async () => {
    const manifests = writeManifestsAllowing({ "job-name": "migrate" }, buildWorkload("Job", { name: "migrate" }));
    expect((await runWhy("shop/migrate shop/db 22", manifests)).allowed).toBe(true);
  });

  it.each([
    [1, true],
    [2, false],
  ])("with a policy for the first of %i ordinals, all are allowed: %s", async (replicas, allowed) => {
    const statefulSet = buildWorkload("StatefulSet", { name: "queue" }, { replicas });
    const manifests = writeManifestsAllowing({ "statefulset.kubernetes.io/pod-name": "queue-0" }, statefulSet);
    expect((await runWhy("shop/queue shop/db 22", manifests)).allowed).toBe(allowed);
  });

  it("identifies a hook by its generateName", async () => {
    const manifests = writeManifests({
      "shop.yaml": shop,
      "hook.json": buildWorkload("Job", { generateName: "hook-" }),
    });
    expect(await runWhy("shop/hook shop/db 22", manifests)).toMatchObject({ from: "shop/hook", allowed: false });
  });

  it("notes when a name matches two workloads, and when a remedy selects a whole namespace", async () => {
    const manifests = writeManifests({ "shop.yaml": shop, "cron.json": buildWorkload("CronJob", { name: "web" }) });
    expect((await runWhy("shop/web shop/db 5432", manifests)).notes).toEqual([
      expect.stringMatching(/^shop\/web is a CronJob and a Deployment/),
      expect.stringContaining("covers its whole namespace"),
    ]);
  });

  it("reads UTF-16 files, as PowerShell redirection writes", async () => {
    const file = join(root, "utf16.yaml");
    writeFileSync(file, `\ufeff${shop}`, "utf16le");
    expect((await runWhy("shop/web shop/db 5432", file)).allowed).toBe(true);
  });

  it("reads standard input", async () => {
    const args = ["dist/hawser.cjs", "why", "shop/web", "shop/db", "5432", "--manifests", "-"];
    expect((await execa(process.execPath, args, { input: shop })).stdout).toContain("shop/db admits it");
  });
});
