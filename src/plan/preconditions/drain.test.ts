import { expect, it } from "vitest";
import { listDrainBlockers } from "./drain.ts";

const STRICT_SETTINGS = { timeoutSeconds: 300, deleteEmptyDirData: false, evictUnmanaged: false };
const createPod = (owner, { volumes = [], phase = "Running", labels = { app: "x" } } = {}) => ({
  metadata: {
    namespace: "a",
    name: "p",
    labels,
    ownerReferences: owner && [{ kind: owner, controller: true }],
  },
  spec: { nodeName: "w-1", volumes },
  status: { phase },
});
const createBudget = (desiredHealthy, namespace = "a") => ({
  metadata: { namespace, name: "b" },
  spec: { selector: { matchLabels: { app: "x" } } },
  status: { disruptionsAllowed: 0, desiredHealthy, expectedPods: 2 },
});
const WITH_EMPTY_DIR = { volumes: [{ emptyDir: {} }] };

it.each([
  ["emptyDir data", createPod("ReplicaSet", WITH_EMPTY_DIR), [], {}, "lose the emptyDir data of: a/p on w-1"],
  [
    "emptyDir data that may be deleted",
    createPod("ReplicaSet", WITH_EMPTY_DIR),
    [],
    { deleteEmptyDirData: true },
    undefined,
  ],
  ["a DaemonSet's pod", createPod("DaemonSet", WITH_EMPTY_DIR), [], {}, undefined],
  ["a pod with no controller", createPod(), [], {}, "have no controller: a/p on w-1"],
  ["such a pod that has finished", createPod(undefined, { phase: "Succeeded" }), [], {}, undefined],
  ["a pod that a check left", createPod(undefined, { labels: { "hawser.io/check": "server" } }), [], {}, undefined],
  ["a budget that never allows an eviction", createPod("ReplicaSet"), [createBudget(2)], {}, "allow no eviction: a/b"],
  ["a budget that is only temporarily exhausted", createPod("ReplicaSet"), [createBudget(1)], {}, undefined],
  ["another namespace's budget", createPod("ReplicaSet"), [createBudget(2, "other")], {}, undefined],
])("a drain with %s", (_, pod, budgets, settings, blocker) => {
  const messages = listDrainBlockers([pod], budgets, { ...STRICT_SETTINGS, ...settings }).map(({ message }) => message);
  expect(messages).toEqual(blocker ? [expect.stringContaining(blocker)] : []);
});
