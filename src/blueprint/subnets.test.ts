import * as fc from "fast-check";
import { expect, test } from "vitest";
import { buildClusterInput } from "../spec/testing.ts";
import { assignSubnets } from "./subnets.ts";
import { parseSpec } from "./validate.ts";

const baseSpec = parseSpec(buildClusterInput());

function assignTestSubnets(nodes, live = {}, network = {}) {
  const spec = { ...baseSpec, nodes, network: { ...baseSpec.network, ...network } };
  return Object.fromEntries(assignSubnets(spec, live));
}

test("a node gets its live subnet, else that of its index, else the lowest free one", () => {
  const nodes = [{ name: "new" }, { name: "pinned", index: 0 }, { name: "live", index: 9 }];
  expect(assignTestSubnets(nodes, { live: ["10.244.2.0/24"], "joined-by-hand": ["10.244.1.0/24"] })).toMatchObject({
    live: ["10.244.2.0/24"],
    pinned: ["10.244.0.0/24"],
    new: ["10.244.3.0/24"],
  });
});

test("with two families, an index that is allocated in either is skipped in both", () => {
  const network = { podCidrs: ["10.244.0.0/16", "fd00::/56"], nodePrefix: [24, 64] };
  const { added } = assignTestSubnets([{ name: "added" }], { old: ["10.244.0.0/24", "fd00:0:0:1::/64"] }, network);
  expect(added).toEqual(["10.244.2.0/24", "fd00:0:0:2::/64"]);
});

test("rejects an index allocated to a live node, and an exhausted range", () => {
  const live = { old: ["10.244.0.0/24"] };
  expect(() => assignTestSubnets([{ name: "a", index: 0 }], live)).toThrow(
    "a: index 0 is the subnet of the live node old",
  );
  expect(() => assignTestSubnets([{ name: "a" }, { name: "b" }], live, { podCidrs: ["10.244.0.0/23"] })).toThrow(
    "b: all 2 subnets of network.podCidrs are allocated",
  );
});

test("no series of edits renumbers a live node, or assigns one subnet to two nodes", async () => {
  const editSequences = fc.array(fc.shuffledSubarray([..."abcdefghij"]), { maxLength: 8 });
  const assertStableSubnets = (edits) => {
    let live = {};
    for (const names of edits) {
      const next = assignTestSubnets(
        names.map((name) => ({ name })),
        live,
      );
      expect(next).toMatchObject(live);
      expect(new Set(Object.values(next).flat()).size).toBe(new Set([...names, ...Object.keys(live)]).size);
      live = Object.fromEntries(names.map((name) => [name, next[name]]));
    }
  };
  await fc.assert(fc.property(editSequences, assertStableSubnets), { seed: 1 });
});
