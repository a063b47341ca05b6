import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { generatePolicies } from "../../../../test/lab/policy/random.ts";
import { toNamespace, toPod, toPolicy } from "../../../policy/model.ts";
import { Compiler } from "./compile.ts";
import { createPodLocator } from "./placement.ts";
import { formatReplacement, formatTableDiff } from "./table.ts";

const config = { subnets: ["10.244.0.0/24"], podCidrs: ["10.244.0.0/16"], masquerade: true, proxyMark: 0x4000 };
const NAMES = ["shop", "ops", "dev"];

const createPod = (namespace: string, podIP: string, labels = {}, name = podIP) =>
  toPod({ metadata: { namespace, name, uid: name, labels }, status: { podIP } });
const createNamespaces = (team: string) =>
  new Map(NAMES.map((name) => [name, toNamespace({ metadata: { name, labels: name === "dev" ? { team } : {} } })]));

/** Returns the set elements after `script`. Like nft, it fails on adding a duplicate or deleting a missing element. */
function applyScript(script: string, elements = new Map<string, string>()) {
  for (const [, verb, set, list = ""] of script.matchAll(/^(add|delete) element \S+ \S+ (\S+) \{ (.*) \}$/gm)) {
    for (const [key, value = ""] of list.split(", ").map((element) => element.split(" : "))) {
      expect(elements.has(`${set} ${key}`)).toBe(verb === "delete");
      if (verb === "add") elements.set(`${set} ${key}`, value);
      else elements.delete(`${set} ${key}`);
    }
  }
  for (const [, set] of script.matchAll(/^delete (?:set|map) \S+ \S+ (\S+)$/gm)) {
    for (const key of elements.keys()) if (key.startsWith(`${set} `)) elements.delete(key);
  }
  return elements;
}

describe("the policy compiler", () => {
  it("produces the same table incrementally as a new compiler does", async () => {
    const owner = fc.record({ namespace: fc.constantFrom(...NAMES), app: fc.constantFrom("web", "api", "db") });
    const step = fc.oneof(
      fc.record({ podIndex: fc.nat(7), owner }),
      fc.record({ seed: fc.nat(50) }),
      fc.record({ team: fc.constantFrom("shop", "ops") }),
    );
    const property = fc.property(fc.array(step, { minLength: 20, maxLength: 20 }), async (steps) => {
      const state = { namespaces: createNamespaces("shop"), policies: (await generatePolicies(1)).map(toPolicy) };
      const pods = [0, 1, 2, 3, 4, 5, 6, 7].map((podIndex) =>
        createPod("shop", `10.244.${podIndex < 3 ? 0 : 1}.${podIndex + 2}`),
      );
      const compileWith = (compiler: Compiler) =>
        compiler.compileTable(state, { local: pods.slice(0, 3), remote: pods.slice(3) }, []);
      const compiler = new Compiler(config);
      let table = compileWith(compiler);
      const kernel = applyScript(formatReplacement(table));
      for (const step of steps) {
        if ("seed" in step) state.policies = (await generatePolicies(step.seed)).map(toPolicy);
        else if ("team" in step) state.namespaces = createNamespaces(step.team);
        else
          pods[step.podIndex] = createPod(step.owner.namespace, pods[step.podIndex]?.name ?? "", {
            app: step.owner.app,
          });
        const [next, fresh] = [compileWith(compiler), compileWith(new Compiler(config))];
        expect(applyScript(formatTableDiff(table, next), kernel)).toEqual(applyScript(formatReplacement(fresh)));
        expect(formatTableDiff(next, fresh)).toBe("");
        table = next;
      }
    });
    await fc.assert(property, { seed: 4, numRuns: 12 });
  });

  it.each([
    ["one rule", (blocks, ports) => [{ from: blocks, ports }]],
    ["a rule for each", (blocks, ports) => blocks.map((block, index) => ({ from: [block], ports: [ports[index]] }))],
  ])("writes a ruleset of linear size for ipBlocks and overlapping port ranges in %s", (_, buildRules) => {
    const measureRuleset = (length) => {
      const blocks = Array.from({ length }, (_, n) => ({ ipBlock: { cidr: `172.16.${n >> 6}.${(n % 64) * 4}/31` } }));
      const ports = Array.from({ length }, (_, n) => ({ port: 1000 + n, endPort: 20000 + n }));
      const policy = toPolicy({ metadata: { namespace: "shop" }, spec: { ingress: buildRules(blocks, ports) } });
      const state = { namespaces: createNamespaces("shop"), policies: [policy] };
      return formatReplacement(
        new Compiler(config).compileTable(state, { local: [createPod("shop", "10.244.0.2")], remote: [] }, []),
      ).length;
    };
    expect(measureRuleset(200)).toBeLessThan(200 * 400);
  });

  it("writes none of a user's text into the ruleset", () => {
    const injection = '"; flush ruleset #';
    const podSelector = { matchLabels: { [injection]: injection } };
    const spec = { podSelector, ingress: [{ from: [{ podSelector }, { ipBlock: { cidr: injection } }] }] };
    const state = {
      namespaces: createNamespaces("shop"),
      policies: [toPolicy({ metadata: { namespace: "shop", name: injection }, spec })],
    };
    const local = [createPod("shop", "10.244.0.2", podSelector.matchLabels, injection)];
    const text = formatReplacement(new Compiler(config).compileTable(state, { local, remote: [] }, []));
    expect(text).toContain("10.244.0.2 : goto ingress_");
    expect(text).not.toContain("flush ruleset");
  });

  it("ignores API addresses that are in this node's subnet or shared by two pods", () => {
    const addressesByPod = {
      local: "10.244.0.9",
      old: "10.244.1.2",
      new: "10.244.1.2",
      outside: "192.0.2.1",
      sole: "10.244.1.3",
    };
    const pods = new Map(
      Object.entries(addressesByPod).map(([name, address]) => [`shop/${name}`, createPod("shop", address, {}, name)]),
    );
    const { local, remote } = createPodLocator(config)({ pods, namespaces: createNamespaces("shop") }, []);
    expect([local, remote.map(({ name }) => name)]).toEqual([[], ["sole"]]);
  });
});
