import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { CONTROL_PLANE, UNITS } from "../protocol/paths.ts";
import { buildSchedule, IGNORE_LABEL } from "./schedule.ts";

const [OLD, NEW] = ["1.33.4", "1.34.3"];
const RUNNING = [UNITS.kubelet, UNITS.containerd];
const EMPTY_DIFF = {
  executables: [],
  artifacts: [],
  images: [],
  write: [],
  remove: [],
  kernel: [],
  start: [],
  restart: [],
};

/** A node at `version`, whose desired version is NEW. */
function createNodeState(name, { health = "ready", ignored = false, version = OLD, diff = {} } = {}) {
  const controlPlane = name.startsWith("cp");
  const upgrade = version !== NEW && {
    artifacts: [{ name: "kubelet", version: NEW }],
    restart: controlPlane ? [UNITS.kubelet, CONTROL_PLANE] : [UNITS.kubelet],
    reconfigures: true,
  };
  const conditions = [{ type: "Ready", status: health === "ready" ? "True" : "False" }];
  return {
    node: { name, controlPlane, roles: [controlPlane ? "control-plane" : "worker"], labels: {} },
    live: {
      metadata: { labels: ignored ? { [IGNORE_LABEL]: "true" } : {} },
      status: { conditions, nodeInfo: { kubeletVersion: `v${version}` } },
    },
    ...(health !== "off" && {
      state: {
        record: { units: RUNNING, artifacts: { kubelet: { version } } },
        activeUnits: RUNNING,
        controlPlane: { failing: [], drifted: [], version: controlPlane ? version : undefined },
      },
      diff: { ...EMPTY_DIFF, ...upgrade, ...diff },
    }),
  };
}

const baseSpec = parseSpec({
  name: "a",
  kubernetes: { version: NEW },
  nodes: [{ name: "a", address: "192.0.2.1", roles: ["control-plane"] }],
});
const buildTestSchedule = (nodeStates, upgrade = {}, overrides = {}) =>
  buildSchedule(nodeStates, {
    spec: { ...baseSpec, upgrade: { ...baseSpec.upgrade, ...upgrade } },
    established: true,
    isApiAvailable: true,
    ...overrides,
  });
const createControlPlanes = (options) => ["cp-1", "cp-2", "cp-3"].map((name) => createNodeState(name, options));
const listNames = (nodeStates) => nodeStates.map(({ node }) => node.name);

describe("an upgrade", () => {
  it("is refused exactly when the workers that are down meet the budget, and never exceeds it", async () => {
    const worker = fc.record({ health: fc.constantFrom("ready", "ready", "not-ready", "off"), ignored: fc.boolean() });
    const setting = fc.oneof(
      fc.integer({ min: 1, max: 6 }),
      fc.integer({ min: 1, max: 100 }).map((index) => `${index}%`),
    );
    await fc.assert(
      fc.property(fc.array(worker, { maxLength: 25 }), setting, (workers, maxUnavailableWorkers) => {
        const nodeStates = [
          ...createControlPlanes(),
          ...workers.map((options, index) => createNodeState(`w-${index}`, options)),
        ];
        const counted = workers.filter(({ ignored }) => !ignored);
        const down = counted.filter(({ health }) => health !== "ready").length;
        const share = Math.floor((counted.length * Number.parseInt(`${maxUnavailableWorkers}`, 10)) / 100);
        const allowed = Math.max(1, typeof maxUnavailableWorkers === "string" ? share : maxUnavailableWorkers);
        const attempt = () => buildTestSchedule(nodeStates, { maxUnavailableWorkers });
        if (down >= allowed)
          return void expect(attempt).toThrow(/maxUnavailableWorkers=.* to be unavailable; \d+ already/);
        const { concurrency, rolling, direct, skipped } = attempt();
        expect(concurrency.workers + down).toBe(allowed);
        expect(rolling).toHaveLength(3 + counted.length - down);
        expect(direct).toHaveLength(counted.filter(({ health }) => health === "not-ready").length);
        expect(skipped).toHaveLength(workers.filter(({ ignored, health }) => ignored || health === "off").length);
      }),
      { seed: 11, numRuns: 300 },
    );
  });

  it("stops no more control planes than etcd's quorum allows", () => {
    expect(
      buildTestSchedule(createControlPlanes(), { maxUnavailableControlPlanes: "100%" }).concurrency.controlPlanes,
    ).toBe(1);
  });

  it("fails on a control plane that is off, regardless of the budget", () => {
    const nodeStates = [createNodeState("cp-1"), createNodeState("cp-2"), createNodeState("cp-3", { health: "off" })];
    expect(() => buildTestSchedule(nodeStates, { maxUnavailableControlPlanes: 3 })).toThrow(
      "cp-3: an unreachable control plane",
    );
  });

  it("rolls a NotReady control plane whose etcd still votes", () => {
    const nodeStates = [
      createNodeState("cp-1"),
      createNodeState("cp-2"),
      createNodeState("cp-3", { health: "not-ready" }),
    ];
    expect(buildTestSchedule(nodeStates, { maxUnavailableControlPlanes: 2 })).toMatchObject({
      direct: [],
      concurrency: { controlPlanes: 1 },
    });
  });

  it.each([
    [
      "a control plane",
      [createNodeState("cp-1"), createNodeState("cp-2", { ignored: true }), createNodeState("w-1")],
      "no kubelet may be newer",
    ],
    [
      "an old worker",
      [createNodeState("cp-1"), createNodeState("w-1", { ignored: true, version: "1.30.1" })],
      "at most 3 minor versions",
    ],
  ])("does not skip %s if that violates the version skew policy", (_, nodeStates, message) => {
    expect(() => buildTestSchedule(nodeStates)).toThrow(message);
  });

  it("changes only the nodes in --limit, and upgrades no worker before a control plane", () => {
    const nodeStates = [...createControlPlanes(), createNodeState("w-1")];
    expect(listNames(buildTestSchedule(nodeStates, {}, { limit: ["cp-2"] }).rolling)).toEqual(["cp-2"]);
    expect(() => buildTestSchedule(nodeStates, {}, { limit: ["w-1"] })).toThrow("version skew");
  });

  it("upgrades a node that was skipped, and changes no other", () => {
    const nodeStates = [
      ...createControlPlanes({ version: NEW }),
      createNodeState("w-1", { version: NEW }),
      createNodeState("w-2"),
    ];
    expect(listNames(buildTestSchedule(nodeStates).rolling)).toEqual(["w-2"]);
  });
});

it("a renewal proceeds, one node at a time, with a host down in each role", () => {
  const renewed = { version: NEW, diff: { kubeletCredential: true, restart: [UNITS.kubelet] } };
  const off = { version: NEW, health: "off" };
  const nodeStates = [
    createNodeState("cp-1", renewed),
    createNodeState("cp-2", renewed),
    createNodeState("cp-3", off),
    createNodeState("w-1", renewed),
    createNodeState("w-2", off),
  ];
  const { rolling, concurrency } = buildTestSchedule(nodeStates);
  expect(listNames(rolling)).toEqual(["cp-1", "cp-2", "w-1"]);
  expect(concurrency).toEqual({ controlPlanes: 1, workers: 1 });
});

it("a reconfiguration that restarts nothing is rolled within the budget", () => {
  const diff = { artifacts: [{ name: "runc" }], reconfigures: true };
  const { direct, rolling } = buildTestSchedule(
    ["cp-1", "w-1"].map((name) => createNodeState(name, { version: NEW, diff })),
  );
  expect([listNames(direct), listNames(rolling)]).toEqual([[], ["cp-1", "w-1"]]);
});

it("rolls the control planes one at a time while their etcd members fail the health check and still listen", () => {
  const nodeStates = createControlPlanes({ version: NEW, diff: { restart: [CONTROL_PLANE] } });
  for (const { state } of nodeStates) Object.assign(state.controlPlane, { failing: ["etcd"], etcdListens: true });
  const { direct, rolling, concurrency } = buildTestSchedule(nodeStates);
  expect([listNames(direct), listNames(rolling), concurrency.controlPlanes]).toEqual([[], ["cp-1", "cp-2", "cp-3"], 1]);
});
