import { expect, it } from "vitest";
import { listPreviousVersions, readWorkloadCheckpoint, saveWorkloadCheckpoint } from "./workload-checkpoint.ts";
import { waitsOnlyForAbsentNodes } from "./workloads.ts";

const createObject = (kind, name, digest, fields = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, namespace: "kube-system", annotations: { "hawser.io/applied": digest } },
  ...fields,
});
const spec = { template: { spec: { volumes: [{ name: "config", configMap: { name: "mounted" } }] } } };
const workload = createObject("DaemonSet", "proxy", "new", { spec });
const createChange = (expected, digest) => ({
  desired: expected,
  after: expected,
  before: digest && createObject(expected.kind, expected.metadata.name, digest),
});

it("rolls back a workload after the ConfigMaps that it mounts, and no other object", async () => {
  const objects = [workload, createObject("ConfigMap", "mounted", "new"), createObject("ConfigMap", "other", "new")];
  const changes = objects.map((object) => createChange(object, "old"));
  let secret = {};
  const run = { kube: { read: async () => secret, apply: async (object) => (secret = object) } };
  await saveWorkloadCheckpoint(run, workload, listPreviousVersions(workload, changes));
  // A resumed run finds the faulty version in the cluster.
  await saveWorkloadCheckpoint(run, workload, [createObject("DaemonSet", "proxy", "faulty")]);
  expect(await readWorkloadCheckpoint(run, workload)).toMatchObject([
    createObject("ConfigMap", "mounted", "old"),
    createObject("DaemonSet", "proxy", "old"),
  ]);
});

it.each([
  ["a new workload", undefined],
  ["a repair of drift", "new"],
])("has no previous version after %s", (_, digest) => {
  expect(listPreviousVersions(workload, [createChange(workload, digest)])).toEqual([]);
});

it.each([
  ["DaemonSet", "only the absent node's pod is not Ready", { a: "True", b: "True", off: "False" }, true],
  ["DaemonSet", "a new pod on a present node is not Ready", { a: "True", b: "False", off: "True" }, false],
  ["DaemonSet", "a present node has no pod", { a: "True", off: "False" }, false],
  ["Deployment", "one replica is unschedulable", { a: "True", "": "False" }, true],
  ["Deployment", "one replica runs and is not Ready", { a: "True", b: "False" }, false],
])("with a node absent, a %s in which %s: %j is exempt: %s", (kind, _, readiness, isExempt) => {
  const pods = Object.entries(readiness).map(([nodeName, status]) => ({
    spec: { nodeName },
    status: { conditions: [{ type: "Ready", status }] },
  }));
  const live = { kind, metadata: {}, spec: { replicas: 2 }, status: { desiredNumberScheduled: 3, updatedReplicas: 1 } };
  expect(waitsOnlyForAbsentNodes(live, pods, { absentNodes: ["off"], cordonedCount: 0 })).toBe(isExempt);
});
