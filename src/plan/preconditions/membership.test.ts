import { expect, test } from "vitest";
import { parseSpec } from "../../blueprint/validate.ts";
import { createHostRecord, createHostState } from "../../inventory/testing.ts";
import { formatError } from "../../util/errors.ts";
import { checkMembership, isDrainedOnRemoval } from "./membership.ts";

const IDENTITY = { name: "test", caFingerprint: "AA" };
const NAMES = ["cp-1", "cp-2", "cp-3", "w-1", "w-2", "w-3"];
const getAddress = (name) => `198.51.100.${10 + NAMES.indexOf(name)}`;
const spec = parseSpec({
  name: "test",
  nodes: NAMES.map((name) => ({
    name,
    address: getAddress(name),
    roles: [name[0] === "c" ? "control-plane" : "worker"],
  })),
});

function createObservedState({ down = [], unreachable = [], rebuilt = [], moved = [] }) {
  const createState = (name) => {
    const unprovisioned = createHostState();
    const address = moved.includes(name) ? "198.51.100.99" : getAddress(name);
    const machine = { ...unprovisioned.machine, links: [{ addresses: [`${address}/24`] }] };
    if ([...rebuilt, ...moved].includes(name)) return { ...unprovisioned, machine };
    return {
      machine,
      record: createHostRecord({ cluster: IDENTITY }),
      controlPlane: { ...unprovisioned.controlPlane, hasEtcdData: true },
    };
  };
  const listConditions = (name) => [{ type: "Ready", status: down.includes(name) ? "Unknown" : "True" }];
  return {
    states: new Map(NAMES.filter((name) => !unreachable.includes(name)).map((name) => [name, createState(name)])),
    failures: new Map(unreachable.map((name) => [name, new Error("no response")])),
    applied: { nodes: Object.fromEntries(NAMES.map((name) => [name, { facts: { addresses: [getAddress(name)] } }])) },
    cluster: { nodes: NAMES.map((name) => ({ metadata: { name }, status: { conditions: listConditions(name) } })) },
  };
}

test.each([
  [{ replace: ["w-1", "cp-1"] }, {}, /^$/],
  [{ replace: ["w-1", "w-2"] }, { rebuilt: ["w-1", "w-2"] }, /^$/],
  [{ replace: ["w-1"] }, { moved: ["w-1"], down: ["w-1"] }, /^$/],
  [{ replace: ["w-1"] }, { moved: ["w-1"] }, "the old machine at 198.51.100.13 still reports as this node"],
  [{ replace: ["w-1"], limit: ["w-2"] }, {}, "--limit would prevent the node from rejoining"],
  [{ replace: ["w-1"], stageOnly: true }, {}, "--stage-only would prevent the node from rejoining"],
  [{ replace: ["cp-1", "cp-2"] }, {}, "cannot replace cp-1, cp-2: upgrade.maxUnavailableControlPlanes=1 allows"],
  [{ replace: ["w-1"] }, { down: ["w-2"] }, /cannot replace w-1: .* 1 already is \(w-2\)/],
  [
    { replace: ["cp-1"] },
    { rebuilt: ["cp-1"], down: ["cp-3"], unreachable: ["cp-3"] },
    "cannot add etcd member cp-1: member cp-3 is unreachable",
  ],
  [{}, { down: ["cp-3"], unreachable: ["cp-3"] }, /^$/],
])("%j on a cluster with %j", (requests, hosts, reason) => {
  expect(checkMembership(spec, createObservedState(hosts), IDENTITY, requests).map(formatError).join("\n")).toMatch(
    reason,
  );
});

test.each([
  [{ remove: ["w-1"] }, { unreachable: ["w-1"] }, true],
  [{ remove: ["w-1"] }, { unreachable: ["w-1"], down: ["w-1"] }, false],
  [{ replace: ["w-1"] }, {}, true],
  [{ replace: ["w-1"] }, { rebuilt: ["w-1"] }, false],
])("%j with %j drains it: %s", (requests, hosts, isDrained) => {
  expect(isDrainedOnRemoval("w-1", createObservedState(hosts), IDENTITY, requests)).toBe(isDrained);
});
