/** How changes to `hosts`, `dns.zones` and secrets in overrides are planned, on the in-memory cluster. */
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, it, vi } from "vitest";
import { PATHS } from "../src/protocol/paths.ts";
import { MemoryCluster, useMemoryHosts } from "./memory/cluster.ts";

useMemoryHosts();

const directory = mkdtempDisposableSync(join(tmpdir(), "hawser-hosts-"));
afterAll(() => directory.remove());

function writeSource(content: string | Buffer) {
  const path = join(directory.path, "source");
  writeFileSync(path, content);
  return path;
}

const listSteps = ({ changes }) => [...new Set(changes.map(({ step }) => step))].filter((step) => /w-\d/.test(step));

it.each([
  ["a new sysctl", (hosts) => Object.assign(hosts.sysctls, { "vm.swappiness": 1 })],
  ["a removed sysctl", (hosts) => Object.assign(hosts, { sysctls: {} })],
  ["a new module", (hosts) => Object.assign(hosts, { modules: ["iscsi_tcp"] })],
  ["a file's new content", () => writeSource("b")],
  ["a file's new mode", (hosts) => Object.assign(hosts.files[0], { mode: "0755" })],
  ["a removed file", (hosts) => Object.assign(hosts, { files: [] })],
])("%s is a rolling update", async (_, change) => {
  const hosts = { files: [{ path: "/etc/a", source: writeSource("a") }], sysctls: { "vm.max_map_count": 1 } };
  const cluster = await MemoryCluster.create(1, 2, { hosts });
  change(hosts);
  expect(listSteps(await cluster.up())).toEqual(["roll-worker:w-1", "roll-worker:w-2"]);
  expect(await cluster.plan()).toMatchObject({ changes: [] });
});

it("repairs a file that was edited on a host without a rolling update", async () => {
  const cluster = await MemoryCluster.create(1, 1, {
    hosts: { files: [{ path: "/etc/a", source: writeSource("a") }] },
  });
  cluster.getHost("w-1").disk.files["/etc/a"].content = "edited";
  expect(listSteps(await cluster.up())).toEqual(["configure:w-1"]);
});

it("changes only the node that has new overrides", async () => {
  const cluster = await MemoryCluster.create(1, 2);
  cluster.file.nodes[2].overrides = { kubelet: { maxPods: 50 } };
  await cluster.up();
  expect([...cluster.restartedNodes]).toEqual(["w-2"]);
});

it("refuses a binary source before any change", async () => {
  const cluster = await MemoryCluster.create(1, 0);
  cluster.file.hosts = { files: [{ path: "/etc/a", source: writeSource(Buffer.from([0xff])) }] };
  await expect(cluster.up()).rejects.toThrow("is not a UTF-8 text file");
  expect(cluster.writes).toEqual([]);
});

it("shows an override's secret neither when it is set, nor when it is rotated or removed", async () => {
  const cluster = await MemoryCluster.create(1, 0);
  const { disk } = cluster.getHost("cp-1");
  for (const value of ["planted-1", "planted-2", undefined]) {
    vi.stubEnv("PLANTED", value);
    cluster.file.overrides = value && { kubelet: { a: { env: "PLANTED" } }, kubeletArgs: { v: { env: "PLANTED" } } };
    const plan = await cluster.up();
    expect(JSON.stringify([plan, disk.applied, disk.record])).not.toContain("planted");
    expect(disk.files[PATHS.kubeletConfig].content.match(/planted-\d/)?.[0]).toBe(value);
  }
});

it("changes nothing if no resolver of a new zone responds", async () => {
  const cluster = await MemoryCluster.create(1, 0);
  cluster.deadEndpoints = ["192.0.2.53"];
  cluster.file.dns = { zones: { "example.org": ["192.0.2.53:5353"] } };
  await expect(cluster.up()).rejects.toThrow("no resolver in dns.zones.example.org responds to cp-1");
  expect(cluster.writes).toEqual([]);
});

it("says which clients lose access when the virtual IP, OIDC or a part of the pool is removed", async () => {
  const oidc = { issuerUrl: "https://id.example.org", clientId: "kubernetes" };
  const cluster = await MemoryCluster.create(1, 0, {
    kubernetes: { version: "1.36", virtualIp: "198.51.100.10", oidc },
    loadBalancer: { addresses: ["198.51.100.200-198.51.100.210"] },
  });
  const listLosses = async () => (await cluster.plan()).notes.filter((note) => note.startsWith("This removes"));
  cluster.file.loadBalancer.addresses = ["198.51.100.192/27"];
  expect(await listLosses()).toEqual([]);
  cluster.file.kubernetes = { version: "1.36" };
  cluster.file.loadBalancer.addresses = ["198.51.100.205-198.51.100.210"];
  expect(await listLosses()).toEqual([
    expect.stringContaining("a kubeconfig that names 198.51.100.10"),
    expect.stringContaining("tokens of https://id.example.org"),
    expect.stringContaining("198.51.100.200-198.51.100.210"),
  ]);
});

it("does not show the content of a host's own file that an entry of hosts.files replaces", async () => {
  const cluster = await MemoryCluster.create(1, 0);
  cluster.getHost("cp-1").disk.files["/etc/a"] = { content: "chap planted\n", mode: 0o600 };
  cluster.file.hosts = { files: [{ path: "/etc/a", source: writeSource("new line\n") }] };
  const { changes } = await cluster.plan();
  expect(JSON.stringify(changes)).not.toContain("planted");
  expect(changes.find(({ target }) => target === "/etc/a")).toMatchObject({
    action: "update",
    diff: expect.stringContaining("new line"),
  });
});
