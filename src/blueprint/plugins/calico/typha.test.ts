import { describe, expect, it } from "vitest";
import { resolveSpec } from "../../../inventory/resolution.ts";
import {
  applyStagedChanges,
  finishStages,
  hasUnfinishedStage,
  planStagedChanges,
} from "../../../plan/staged-changes.ts";
import type { Spec } from "../../../spec/index.ts";
import { buildClusterInput, CONTROL_PLANE } from "../../../spec/testing.ts";
import { parseApplied } from "../../../state/applied.ts";
import { parseSpec } from "../../validate.ts";
import { compileSpec } from "../testing.ts";

describe.each([
  ["calico", "calico-node"],
  ["canal", "canal"],
])("Typha under %s", (plugin, daemonSet) => {
  function buildSizedSpec(nodeCount: number, settings = {}, sections = {}): Spec {
    const workers = Array.from({ length: nodeCount - 1 }, (_, index) => ({
      name: `w-${index}`,
      address: `198.19.${index >> 7}.${(index & 127) + 1}`,
    }));
    const network = { plugin, podCidrs: "10.32.0.0/14", [plugin]: settings };
    return parseSpec(buildClusterInput({ network, nodes: [CONTROL_PLANE, ...workers], ...sections }));
  }

  function getTyphaState(spec: Spec) {
    const { objects, flows, getPodSpec } = compileSpec(spec);
    const deployment = objects.find(({ kind, metadata }) => kind === "Deployment" && metadata.name === "calico-typha");
    return {
      replicas: Object(deployment?.spec).replicas ?? 0,
      isPortOpen: flows.some(({ fromPort }) => fromPort === 5473),
      isConnected: getPodSpec(daemonSet).containers[0].env.some(({ name }) => name === "FELIX_TYPHAK8SSERVICENAME"),
    };
  }

  const DISABLED = { replicas: 0, isPortOpen: false, isConnected: false };
  const STANDBY = { replicas: 3, isPortOpen: true, isConnected: false };
  const ENABLED = { ...STANDBY, isConnected: true };

  it.each([
    [50, "auto", DISABLED],
    [51, "auto", ENABLED],
    [401, "auto", { ...ENABLED, replicas: 4 }],
    [51, "disabled", DISABLED],
    [1, "enabled", { ...ENABLED, replicas: 1 }],
    [3, "enabled", { ...ENABLED, replicas: 2 }],
  ])("with %i nodes and typha: %s is %j", (nodeCount, typha, expected) => {
    expect(getTyphaState(buildSizedSpec(nodeCount, { typha }))).toEqual(expected);
  });

  it.each([
    [50, 51, [STANDBY, ENABLED, ENABLED]],
    [51, 50, [ENABLED, STANDBY, DISABLED]],
  ])("from %i to %i nodes, Felix connects only to a Typha that an earlier pass deployed", (before, after, expected) => {
    const desired = buildSizedSpec(after);
    let applied = { established: true, spec: buildSizedSpec(before), stagedChanges: {} };
    const passes = expected.map(() => {
      const stages = planStagedChanges(desired, Object({ applied, cluster: { nodes: [] }, states: new Map() }), 0);
      applied = { ...applied, spec: desired, stagedChanges: finishStages(stages, 0) };
      return { state: getTyphaState(applyStagedChanges(desired, stages)), hasNextPass: hasUnfinishedStage(stages) };
    });
    expect(passes).toEqual(expected.map((state, index) => ({ state, hasNextPass: index < 2 })));
  });

  it("stays disabled in a large cluster of Hawser 0.1.0", () => {
    const spec = buildSizedSpec(51);
    const stored = { serial: 1, by: "", at: "", complete: true, established: true, nodes: {}, objects: [] };
    const applied = parseApplied({ ...stored, spec: JSON.parse(JSON.stringify(spec)) }, "applied.json");
    const existing = { applied, running: { kubernetes: spec.kubernetes.version } };
    const resolved = resolveSpec(spec, { states: [], existing }).spec;
    expect(getTyphaState(resolved)).toEqual(DISABLED);
    expect(planStagedChanges(resolved, Object({ applied, states: new Map() }), 0)).toEqual({});
  });

  it.each([
    ["3.32.4", "registry.example.org/calico/typha:v3.32.4", undefined],
    ["3.33.1", "registry.example.org/calico/calico:v3.33.1", ["component", "typha"]],
  ])("at %s runs %s, which every host preloads", (calico, image, args) => {
    const sections = { versions: { calico }, artifacts: { registry: { host: "registry.example.org" } } };
    const { findObject, hosts } = compileSpec(buildSizedSpec(2, { typha: "enabled" }, sections));
    const { containers, serviceAccountName } = findObject("Deployment", "calico-typha").spec.template.spec;
    expect([containers[0].image, containers[0].args, serviceAccountName]).toEqual([image, args, daemonSet]);
    expect(containers[0].env.some(({ name }) => name === "USE_POD_CIDR")).toBe(plugin === "canal");
    expect(hosts["w-0"]?.images).toContain(image);
  });

  it("requests no replica for a node whose taint it does not tolerate", () => {
    const spec = buildSizedSpec(51);
    const nodes = spec.nodes.map((node, index) => (index < 3 ? node : { ...node, taints: ["gpu:NoSchedule"] }));
    expect(getTyphaState({ ...spec, nodes }).replicas).toBe(2);
  });

  it.each([
    [1, 3],
    [2, 3],
  ])("with %i of 51 nodes untainted, tolerates the other taints and has %i replicas", (untaintedCount, replicas) => {
    const spec = buildSizedSpec(51);
    const taints = ["gpu=a100:NoSchedule", "team:NoExecute"];
    const nodes = spec.nodes.map((node, index) => (index < untaintedCount ? node : { ...node, taints }));
    const deployment = compileSpec({ ...spec, nodes }).findObject("Deployment", "calico-typha").spec;
    expect(deployment.replicas).toBe(replicas);
    expect(deployment.template.spec.tolerations.slice(-2)).toEqual([
      { key: "gpu", operator: "Exists" },
      { key: "team", operator: "Exists" },
    ]);
  });

  it("takes patches, which are ignored while it is disabled", () => {
    const patches = [{ kind: "Deployment", name: "calico-typha", merge: { spec: { replicas: 2 } } }];
    expect(getTyphaState(buildSizedSpec(2, { typha: "enabled", patches })).replicas).toBe(2);
    expect(getTyphaState(buildSizedSpec(2, { patches }))).toEqual(DISABLED);
  });
});
