/** The short form of `npm run test:survival`, and then an upgrade and a restore of the cluster that it leaves. */
import { expect, it } from "vitest";
import { testLifecycleUnderFaults } from "./suites/lifecycle.ts";
import { listNodeSummaries } from "./support/observe.ts";

const { cluster, setNewVersion } = await testLifecycleUnderFaults({ seed: 2, rounds: 2, controlPlanes: 1 });
const UPGRADED_NODES = Array(3).fill({ ready: true, cordoned: false, version: "1.34.3" });
const buildMarker = (name) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace: "default" } });

it("upgrades by one minor version, draining each node", async () => {
  setNewVersion();
  const { changes } = await cluster.up();
  expect(changes.filter(({ impact }) => impact === "evict").map(({ node }) => node)).toEqual(["cp-1", "w-1", "w-2"]);
  expect(await listNodeSummaries(cluster)).toMatchObject(UPGRADED_NODES);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

it("restores a backup that lacks a worker's Node, and ends once that worker is Ready", async () => {
  const archive = `${cluster.lab.dir}/backup.tar`;
  await cluster.kube.apply(buildMarker("before"));
  await cluster.kube.remove("/api/v1/nodes/w-2");
  await cluster.json(["backup", "-o", archive]);
  await cluster.kube.apply(buildMarker("after"));
  await cluster.json(["restore", archive, "--yes"]);
  expect(await listNodeSummaries(cluster)).toMatchObject(UPGRADED_NODES);
  expect(await cluster.kube.read(buildMarker("before"))).toBeDefined();
  expect(await cluster.kube.read(buildMarker("after"))).toBeUndefined();
});
