/** A cluster, a backup and a bundle that a released Hawser made, then managed by this version. */
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage, packagesBundle } from "../../src/lab/index.ts";
import { useHosts, waitUntil } from "../lab/support/cluster.ts";
import { listNodeSummaries } from "../lab/support/observe.ts";
import { fetchFrom, startWebPod } from "../lab/support/pods.ts";
import { buildRelease } from "../lab/support/release.ts";

const VERSION = "1.34.3";

const cluster = useHosts({ workers: 2, kubernetes: VERSION });
let release = "";
let allNodes: { name: string }[] = [];

const runRelease = (...args: string[]) =>
  execa("node", [join(release, "dist/cli.js"), ...args, "-f", cluster.lab.clusterFile], { stdin: "ignore" });
const getArchive = () => join(cluster.lab.dir, "released.tar");
const listProcesses = () =>
  Promise.all(
    ["cp-1", "w-1"].map((host) =>
      cluster.sh(host, "pgrep '^(containerd$|etcd|kubelet|kube-[acs]|haproxy|coredns|traefik)'"),
    ),
  );
const expectService = async () =>
  expect(await waitUntil("the Service", () => fetchFrom(cluster, "default", "client", "http://server"), 120)).toBe(
    "server",
  );

beforeAll(async () => {
  release = await buildRelease();
  const lab = await import(join(release, "src/lab/index.ts"));
  const bundle = await lab.packagesBundle(VERSION);
  cluster.edit((file) => {
    allNodes = file.nodes;
    // Without a version, as a file that relied on that release's default.
    Object.assign(file, { kubernetes: undefined, metricsServer: undefined, nodes: allNodes.slice(0, 2) });
    file.artifacts = { bundle, images: lab.LAB_IMAGE_SETTINGS };
  });
  await runRelease("up", "--yes");
  await cluster.connect();
  await importImage(cluster.lab, BUSYBOX_IMAGE, ["cp-1", "w-1"]);
  await Promise.all([
    startWebPod(cluster, "default", "client", "cp-1"),
    startWebPod(cluster, "default", "server", "w-1"),
  ]);
  await runRelease("backup", "-o", getArchive());
}, 1_200_000);
afterAll(() => rm(release, { recursive: true, force: true }));

it("is read, and taken over with no restart of anything but the agent and kube-proxy", async () => {
  expect((await cluster.json(["status"])).nodes).toMatchObject(Array(2).fill({ ready: true, version: VERSION }));
  const before = await listProcesses();
  const impacts = (await cluster.up()).changes.filter(({ impact }) => impact !== "none");
  expect(impacts).toMatchObject([
    ...Array(2).fill({ action: "restart", target: "hawser-agent.service" }),
    // The release's kube-proxy has no readiness probe.
    { action: "update", target: "DaemonSet.apps/kube-system/kube-proxy" },
  ]);
  expect(await listProcesses()).toEqual(before);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
  expect((await cluster.json(["status"])).applied.spec.network.kubeProxy).toBe("nftables");
  await expectService();
});

it("can no longer be changed by the release, which would downgrade it", async () => {
  await expect(runRelease("plan")).rejects.toThrow("a newer Hawser manages this host");
});

it("gets a new node from the release's bundle", async () => {
  cluster.edit((file) => Object.assign(file, { nodes: allNodes }));
  await cluster.up();
  expect(await listNodeSummaries(cluster)).toMatchObject(Array(3).fill({ ready: true, version: VERSION }));
});

it("is restored from the release's backup on unprovisioned hosts, with a kube-proxy as upstream builds it", async () => {
  await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
  const bundle = await packagesBundle(VERSION);
  cluster.edit((file) => Object.assign(file.artifacts, { bundle }));
  await cluster.json(["restore", getArchive(), "--yes"]);
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  await expectService();
  expect((await cluster.json(["plan"])).changes).toEqual([]);
}, 600_000);
