import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { UsageError } from "../util/errors.ts";
import { importFixture, readFixture } from "./testing.ts";

const FILES = Object.entries({
  rke: readFixture("rke.yml"),
  rke2: readFixture("rke2.yaml"),
  kubespray: readFixture("kubespray/hosts.ini"),
  capa: readFixture("capa.yaml"),
  k0sctl: readFixture("k0sctl.yaml"),
  kubeadm: readFixture("kubeadm.yaml"),
  terraform: readFixture("terraform.json"),
});

describe.each(FILES)("%s", (kind, text) => {
  test("returns the same result for any encoding and line ending, with no secret", async () => {
    const baseline = await importFixture(kind, text);
    expect(text).toContain("hunter2");
    expect(JSON.stringify(baseline)).not.toContain("hunter2");
    const crlf = text.replaceAll("\n", " \r\n");
    for (const saved of [`\ufeff${text}`, crlf, text.trimEnd(), Buffer.from(`\ufeff${crlf}`, "utf16le")]) {
      expect(await importFixture(kind, saved)).toMatchObject({ yaml: baseline.yaml, stderr: baseline.stderr });
    }
  });

  test.each(FILES.filter(([other]) => other !== kind))("is suggested when imported as %s", async (other) => {
    const error = { fix: expect.stringContaining(`hawser import ${kind} `) };
    await expect(importFixture(other, text)).rejects.toMatchObject(error);
  });

  test("identifies a cluster.yaml and an empty file", async () => {
    const clusterYaml = "name: a\nnodes:\n  - { address: b, roles: [worker] }\n";
    await expect(importFixture(kind, clusterYaml)).rejects.toMatchObject({
      fix: expect.stringContaining("hawser validate"),
    });
    await expect(importFixture(kind, "\n")).rejects.toThrow("the input is empty");
  });

  test("when corrupted, is imported or rejected with a fix", async () => {
    const noise = fc.string({ unit: fc.constantFrom(..."[]{}:,=-&*!|'\"#;\n\t 0a./\\"), maxLength: 3 });
    const property = fc.property(fc.nat(text.length), fc.nat(6), noise, (offset, deleteCount, inserted) =>
      expectImportOrUsageError(kind, text.slice(0, offset) + inserted + text.slice(offset + deleteCount)),
    );
    await fc.assert(property, { seed: 8, numRuns: 25 });
  });
});

async function expectImportOrUsageError(kind, text) {
  const outcome = await importFixture(kind, text).catch((error) => error);
  if (outcome instanceof UsageError) expect(outcome.fix).toBeTruthy();
  else if (outcome instanceof Error) throw outcome;
  else expect(outcome.cluster.apiVersion).toBe("hawser/v1");
}

test("any value at any path of an RKE file is imported or rejected with a fix", async () => {
  const fixture = parse(readFixture("rke.yml"));
  const listPaths = (value, path = []) =>
    value && typeof value === "object"
      ? Object.keys(value).flatMap((key) => [[...path, key], ...listPaths(value[key], [...path, key])])
      : [];
  const property = fc.property(fc.constantFrom(...listPaths(fixture)), fc.jsonValue({ maxDepth: 2 }), (path, value) => {
    const input = structuredClone(fixture);
    path.slice(0, -1).reduce((parent, key) => parent[key], input)[path.at(-1)] = value;
    return expectImportOrUsageError("rke", stringify(input));
  });
  await fc.assert(property, { seed: 8, numRuns: 40 });
});

test.each([
  "ssh_key_path: '-----BEGIN RSA PRIVATE KEY----- hunter2'",
  "bastion_host: { address: a, ssh_key: hunter2 }",
  "bastion_host: { address: a, password:hunter2 }",
  "network: { plugin: weave, options: { WeavePassword: hunter2 } }",
  "addons_include: ['https://me:hunter2@example.org/a.yaml', 'https://example.org/a.yaml?token=hunter2']",
  "services: { kube-api: { extra_args: { oidc-client-secret: hunter2, x: 'https://me:hunter2@a' } } }",
  "services: { etcd: { backup_config: { s3backupconfig: { secret_key: hunter2 } } } }",
  "private_registries: [{ url: 'me:hunter2@example.org', is_default: true }]",
])("no secret is output: %s", async (line) => {
  const result = await importFixture("rke", `nodes: [{ address: a, role: [controlplane, etcd] }]\n${line}`);
  expect(JSON.stringify(result)).not.toContain("hunter2");
});

describe("terraform", () => {
  test("a list of nodes", async () => {
    const { cluster, stderr, ok } = await importFixture("terraform", readFixture("terraform.json"));
    expect(ok).toBe(true);
    expect(cluster).toEqual({
      apiVersion: "hawser/v1",
      name: "shop",
      ssh: { user: "ops" },
      nodes: [
        { name: "cp-1", address: "203.0.113.1", internalAddress: "10.0.0.1", roles: ["control-plane"] },
        { name: "w-1", address: "203.0.113.2", roles: ["worker"], labels: { zone: "a" } },
      ],
    });
    expect(stderr.map((note) => note.split(":")[0])).toEqual(["db_password", "nodes[1].size"]);
  });

  const buildOutputJson = (value) => JSON.stringify({ nodes: { sensitive: false, value } });

  test("a map of nodes, as for_each produces", async () => {
    const { cluster } = await importFixture(
      "terraform",
      buildOutputJson({ a: { address: "192.0.2.1", roles: "control-plane" } }),
    );
    expect(cluster.nodes).toEqual([{ name: "a", address: "192.0.2.1", roles: ["control-plane"] }]);
  });

  test("a node without a public address is reached at its private one", async () => {
    const { cluster } = await importFixture(
      "terraform",
      buildOutputJson([{ address: "", internal_address: "10.0.0.1" }]),
    );
    expect(cluster.nodes).toEqual([{ address: "10.0.0.1", roles: ["worker"] }]);
  });

  test.each([
    ['[{ "address": "192.0.2.1" }]', "the input is a single output's value"],
    [buildOutputJson([{ ip: "192.0.2.1" }]), "nodes[0] has no address"],
    ['{ "ips": { "sensitive": false, "value": ["192.0.2.1"] } }', "no output named nodes"],
    ['{ "terraform_version": "1.9.0", "outputs": {} }', "the input is a state or a plan"],
  ])("%s is rejected, and the fix shows the expected format", async (text, message) => {
    const error = { message: expect.stringContaining(message), fix: expect.stringContaining('output "nodes"') };
    await expect(importFixture("terraform", text)).rejects.toMatchObject(error);
  });
});
