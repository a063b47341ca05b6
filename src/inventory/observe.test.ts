import { afterEach, expect, it, vi } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { ClusterObserver } from "./observe.ts";
import { resolveSpec } from "./resolution.ts";
import { createHostRecord, createHostState } from "./testing.ts";

const listControlPlanes = (count) =>
  Array.from({ length: count }, (_, index) => ({
    name: `cp-${index + 1}`,
    address: `192.0.2.${index + 1}`,
    roles: "control-plane",
  }));
const created = parseSpec({ name: "test", nodes: listControlPlanes(1) });
const facts = { arch: "amd64", addresses: ["192.0.2.1"], link: { name: "eth0", mtu: 1500, networks: [] } };
const applied = {
  ...resolveSpec(created, { states: [] }).record,
  ...{ format: 2, serial: 2, by: "ops", at: "2027-01-01", complete: true, established: true, objects: [] },
  nodes: { "cp-1": { controlPlane: true, podCidrs: [], facts } },
};
const enrolledState = createHostState({
  applied,
  record: createHostRecord({ cluster: { name: "test", caFingerprint: "AB" } }),
});

/** cp-1 is the cluster's only node, and responds as defined by `operations`. All other hosts are unprovisioned. */
function createObserver(operations) {
  const defaults = { observe: createHostState, observeCluster: () => Promise.reject(new Error("no API")) };
  const getHost = (name) => {
    const handlers = name === "cp-1" ? { ...defaults, observe: () => enrolledState, ...operations } : defaults;
    return { name, lost: new Promise(() => {}), call: async (operation) => handlers[operation]() };
  };
  return new ClusterObserver({ has: () => true, host: getHost, signal: new AbortController().signal });
}

afterEach(() => vi.restoreAllMocks());

it("a read that fails on a ready API server is retried, and then reported with its cause", async () => {
  const rejectThrottled = () => Promise.reject(new Error("429 Too Many Requests"));
  const observeCluster = vi
    .fn(() => ({ nodes: [] }))
    .mockImplementationOnce(rejectThrottled)
    .mockImplementationOnce(rejectThrottled);
  expect(await createObserver({ observeCluster }).add(created.nodes)).toMatchObject({ cluster: { nodes: [] } });

  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => (now += 3000));
  const { clusterFailure } = await createObserver({ observeCluster: rejectThrottled }).add(created.nodes);
  expect(clusterFailure.message).toMatch(/^cp-1: .*429 Too Many Requests/);
});
