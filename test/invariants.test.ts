/** What must hold of `up` for any cluster, any faults and any edit of its file. */
import * as fc from "fast-check";
import { expect, it, vi } from "vitest";
import { parseSpec, up } from "../src/index.ts";
import { PATHS, UNITS } from "../src/protocol/paths.ts";
import { HawserError } from "../src/util/errors.ts";
import { MemoryCluster, useMemoryHosts } from "./memory/cluster.ts";
import { FAULT_MARKER } from "./memory/host.ts";

useMemoryHosts();

const buildAddon = (name) => ({ name, objects: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name } }] });

const FAULTS = {
  poweredOff: (host) => Object.assign(host, { isPoweredOn: false }),
  notReady: (host) => Object.assign(host, { isBroken: true }),
  stoppedKubelet: ({ disk }) => Object.assign(disk, { activeUnits: [UNITS.containerd, UNITS.agent] }),
  disabledKubelet: ({ disk }) => Object.assign(disk, { enabledUnits: [UNITS.containerd, UNITS.agent] }),
  editedFile: ({ disk }) => Object.assign(disk.files[PATHS.containerdConfig], { content: "edited" }),
  oldAgent: ({ disk }) => Object.assign(disk, { hasCurrentAgent: false }),
  joinedByHand: ({ disk, name }) => name !== "cp-1" && Object.assign(disk, { record: undefined, applied: undefined }),
};

/** Each gets the cluster, one of its nodes, and the requests, to which it adds a name if `isNamed`. */
const EDITS = {
  upgrade: ({ file }) => Object.assign(file.kubernetes, { version: "1.37" }),
  kubeletFlag: ({ file }) => Object.assign(file.overrides, { kubeletArgs: { v: "3" } }),
  faultyFlag: ({ file }) => Object.assign(file.overrides, { kubeletArgs: { v: FAULT_MARKER } }),
  proxySetting: ({ file }) => Object.assign(file.overrides, { kubeProxy: { oomScoreAdj: 1 } }),
  certificateName: ({ file }) => Object.assign(file.kubernetes, { sans: ["api.example.org"] }),
  endpoint: ({ file }) => Object.assign(file.kubernetes, { endpoint: "balancer.example.org:6443" }),
  mtu: ({ file }) => Object.assign(file, { network: { mtu: 1300 } }),
  taint: (_, node) => Object.assign(node, { taints: ["a=b:NoExecute"] }),
  addWorker: (cluster) => cluster.addNode("w-5"),
  addControlPlane: (cluster) =>
    cluster.addNode(cluster.file.nodes.some(({ name }) => name === "cp-5") ? "w-4" : "cp-5"),
  removeNode(cluster, { name }, requests, isNamed) {
    if (name === "cp-1") return;
    cluster.removeNode(name);
    if (isNamed) requests.remove = [name];
  },
  removeAddon({ file }, _, requests, isNamed) {
    file.addons.pop();
    if (isNamed) requests.removeAddons = ["notes"];
  },
};

const nodeIndex = fc.nat(20);
const scenarios = fc.record({
  controlPlaneCount: fc.constantFrom(1, 3, 3, 5),
  workerCount: fc.integer({ min: 1, max: 3 }),
  maxUnavailableWorkers: fc.integer({ min: 1, max: 2 }),
  maxUnavailableControlPlanes: fc.integer({ min: 1, max: 3 }),
  faults: fc.array(fc.tuple(fc.constantFrom(...Object.keys(FAULTS)), nodeIndex), { maxLength: 3 }),
  edits: fc.uniqueArray(fc.tuple(fc.constantFrom(...Object.keys(EDITS)), nodeIndex), {
    maxLength: 3,
    selector: ([name]) => name,
  }),
  isNamed: fc.constantFrom(true, true, false),
  limit: fc.option(fc.array(nodeIndex, { minLength: 1, maxLength: 2 }), { freq: 2, nil: undefined }),
});

async function arrangeCluster({ controlPlaneCount, workerCount, faults, edits, isNamed, limit, ...upgrade }) {
  const settings = { upgrade, overrides: {}, addons: [buildAddon("notes")] };
  const cluster = await MemoryCluster.create(controlPlaneCount, workerCount, settings);
  const nodes = [...cluster.file.nodes];
  const getNode = (index) => nodes[index % nodes.length];
  const requests = { limit: limit?.map((index) => getNode(index).name) };
  for (const [name, index] of faults) FAULTS[name](cluster.getHost(getNode(index).name));
  for (const [name, index] of edits) EDITS[name](cluster, getNode(index), requests, isNamed);
  return { cluster, requests };
}

/** Writes that every host needs when a node comes or goes, or that concern the cluster as a whole. */
const CLUSTER_OPERATIONS = [
  "updateAllowlist",
  "recordApplied",
  "takeSnapshot",
  "uploadKubeadmConfig",
  "drain",
  "addEtcdLearner",
  "promoteEtcdMember",
  "removeEtcdMember",
];

async function checkInvariants(scenario) {
  const { cluster, requests } = await arrangeCluster(scenario);
  const unavailable = cluster.file.nodes.filter(
    ({ name }) => cluster.api.read(`nodes//${name}`) && !cluster.getHost(name).isReady,
  );
  const plans = [];
  const approve = async (plan) => {
    if (plans.push(plan) > 1) return;
    expect(cluster.writes, "writes before approval").toEqual([]);
    await expect(up(parseSpec(cluster.file), requests), "a second run").rejects.toThrow("is locked by");
  };
  const error = await cluster.up({ ...requests, approve }).then(
    () => undefined,
    (error) => (error instanceof HawserError ? error : Promise.reject(error)),
  );
  expect(cluster.violations, "the quorum and the lock").toEqual([]);
  if (plans.length === 0) expect(cluster.writes, "writes of a refused run").toEqual([]);

  for (const [role, field] of [
    ["worker", "maxUnavailableWorkers"],
    ["control-plane", "maxUnavailableControlPlanes"],
  ]) {
    const spareCount = scenario[field] - unavailable.filter(({ roles }) => roles.includes(role)).length;
    // A repair goes ahead on one node at a time whatever is down.
    expect(cluster.peakDisruption[role], field).toBeLessThanOrEqual(Math.max(1, spareCount));
  }

  const named = requests.remove ?? [];
  const isOutsideLimit = (name) => name && requests.limit && ![...requests.limit, ...named].includes(name);
  const strayWrites = cluster.writes.filter(
    ({ host, operation }) => isOutsideLimit(host) && !CLUSTER_OPERATIONS.includes(operation),
  );
  expect(strayWrites, "writes outside --limit").toEqual([]);

  const affected = [...cluster.restartedNodes, ...cluster.evictedNodes].filter((name) => !named.includes(name));
  if (!plans.some(({ disruptive }) => disruptive)) expect(affected, "an impact without approval").toEqual([]);

  const deletable = [
    ...named.flatMap((name) => [`Node/${name}`, `host ${name}`]),
    ...(requests.removeAddons ? ["ConfigMap/default/notes"] : []),
  ];
  expect(deletable, "deletions without a name").toEqual(expect.arrayContaining(cluster.deletions));
  if (cluster.deletions.length > 0) expect(cluster.writes.map(({ operation }) => operation)).toContain("takeSnapshot");

  expect(
    cluster.hosts.filter((host) => host.isFaulty && cluster.restartedNodes.has(host.name)).length,
  ).toBeLessThanOrEqual(1);
  if (!error) expect((await cluster.plan(requests)).changes, "a second plan").toEqual([]);
  return error ? (plans.length > 0 ? "failed" : "refused") : "applied";
}

it("keeps the quorum, the budget, --limit, approval, names and the lock, and leaves nothing to plan", async () => {
  // In memory, a condition that does not hold at once never will, so every wait times out at its first attempt.
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => (now += 1e6));
  const outcomes = new Set();
  const property = fc.asyncProperty(scenarios, async (scenario) => void outcomes.add(await checkInvariants(scenario)));
  await fc.assert(property, { seed: Number(process.env.SEED ?? 15), numRuns: Number(process.env.ROUNDS ?? 40) });
  expect(outcomes).toEqual(new Set(["applied", "refused", "failed"]));
});
