import { expect, it } from "vitest";
import { UNITS } from "../../protocol/paths.ts";
import { runGraph } from "../../util/task-graph.ts";
import { planRollSteps } from "./roll.ts";

const NAMES = ["w-1", "w-2", "w-3", "w-4"];

/** Returns the nodes whose update starts, if all updates fail and the budget allows all nodes. */
async function listStartedNodes(interruptedName?: string) {
  const rolling = NAMES.map((name) => ({
    node: { name, controlPlane: false },
    state: { record: { units: [UNITS.kubelet], interrupted: name === interruptedName }, activeUnits: [] },
    diff: { artifacts: [], restart: [UNITS.kubelet] },
  }));
  const schedule = { rolling, concurrency: { controlPlanes: 1, workers: NAMES.length } };
  const started = [];
  const steps = planRollSteps({ schedule, nodeStates: rolling, observed: {}, contents: {} }).map((step) => ({
    ...step,
    async run() {
      started.push(step.node);
      await new Promise((resolve) => setImmediate(resolve));
      throw new Error("the gate has failed");
    },
  }));
  await expect(runGraph(steps, {}, () => {})).rejects.toThrow("the gate has failed");
  return started;
}

it("applies a faulty change to one worker, regardless of the budget", async () => {
  expect(await listStartedNodes()).toEqual(["w-1"]);
});

it("starts with the worker whose update was interrupted", async () => {
  expect(await listStartedNodes("w-3")).toEqual(["w-3"]);
});
