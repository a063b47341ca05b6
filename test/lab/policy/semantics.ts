import { describe, expect, it } from "vitest";
import { getPlugin } from "../../../src/blueprint/plugins/index.ts";
import { POLICY } from "../../../src/blueprint/plugins/mesh/policy-names.ts";
import { extractKubeProxyBase } from "../../../src/lab/packages/sources.ts";
import { runCommand } from "../../../src/lab/system.ts";
import { buildAnswer } from "../../../src/operations/why/answer.ts";
import { type Inventory, loadClusterInventory } from "../../../src/operations/why/inventory.ts";
import { parseQuestion } from "../../../src/operations/why/question.ts";
import { PROTOCOLS } from "../../../src/policy/model.ts";
import { enforcePolicies } from "./barrier.ts";
import { CASES } from "./cases.ts";
import { PORTS, type PolicyFixture } from "./fixture.ts";
import { generatePolicies } from "./random.ts";
import { computeVerdicts, expectTraffic, listConnections, PODS, probeTraffic } from "./shop.ts";

function predictVerdicts(fixture: PolicyFixture, inventory: Inventory, lines: string[]) {
  const { hostSource } = getPlugin(fixture.blueprint.spec).traits(fixture.blueprint.spec);
  const verdicts = listConnections(lines).map(({ name, from, to, port, protocol, family }) => {
    const [source = "", target = ""] = [from, to].map((endpoint) =>
      endpoint.startsWith("outside") ? fixture.address(endpoint, family) : endpoint,
    );
    const question = parseQuestion(source, target, `${port}/${protocol}`);
    return [name, buildAnswer(inventory, question, { family, hostSource }).allowed ? "open" : "closed"];
  });
  return Object.fromEntries(verdicts);
}

/** The nft in kube-proxy's image loads every table of the host before each of its own transactions. */
async function expectReadableByKubeProxy(fixture: PolicyFixture) {
  const { root } = await extractKubeProxyBase();
  const namespace = `--net=/proc/${fixture.host("node:a").holder.pid}/ns/net`;
  expect(await runCommand("nsenter", [namespace, "chroot", root, "/usr/sbin/nft", "list", "ruleset"])).toContain(
    POLICY.table,
  );
}

export function testDocumentedCases(fixture: () => PolicyFixture) {
  describe("packets and `why` follow the Kubernetes documentation", () => {
    for (const [name, { policies, open = [], closed = [] }] of Object.entries(CASES)) {
      it(name, async () => {
        await enforcePolicies(fixture(), policies);
        await expectTraffic(fixture(), { open, closed });
        await expectReadableByKubeProxy(fixture());
        const inventory = await loadClusterInventory(fixture().api.kube);
        expect(predictVerdicts(fixture(), inventory, [...open, ...closed])).toEqual(computeVerdicts({ open, closed }));
      });
    }
  });
}

/** Every pod with every other pod, a node and two outsiders, both ways, on each port of each protocol and family. */
export function testRandomSets(fixture: () => PolicyFixture, seeds: { from: number; to: number }) {
  const pods = Object.keys(PODS);
  const endpoints = [...pods, "node:b", "outside-100", "outside-200"];
  const matrix = endpoints
    .flatMap((from) => endpoints.map((to) => [from, to]))
    .filter(([from, to]) => from !== to && pods.some((pod) => pod === from || pod === to))
    .flatMap(([from, to]) => PORTS.flatMap((port) => PROTOCOLS.map((protocol) => `${from} ${to} ${port}/${protocol}`)));

  it(`gives the reachability that \`why\` predicts, for the random policies of seeds ${seeds.from} to ${seeds.to}`, async () => {
    const distinct = new Set<string>();
    for (let seed = seeds.from; seed <= seeds.to; seed++) {
      const policies = await generatePolicies(seed);
      await enforcePolicies(fixture(), policies);
      const [actual, inventory] = await Promise.all([
        probeTraffic(fixture(), matrix),
        loadClusterInventory(fixture().api.kube),
      ]);
      const expected = predictVerdicts(fixture(), inventory, matrix);
      // On a busy machine a response can be late. Only probes that are expected to be open are retried.
      const late = Object.keys(actual).filter((name) => expected[name] === "open" && actual[name] !== "open");
      Object.assign(actual, await probeTraffic(fixture(), late, 0.5));
      const mismatches = Object.keys(expected).filter((name) => actual[name] !== expected[name]);
      expect(
        mismatches.map((name) => `${name} is ${actual[name]}`),
        `seed ${seed}: ${JSON.stringify(policies)}`,
      ).toEqual([]);
      distinct.add(Object.values(actual).join());
    }
    expect(distinct.size).toBeGreaterThan((seeds.to - seeds.from) * 0.7);
  }, 900_000);
}
