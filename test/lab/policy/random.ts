import * as fc from "fast-check";
import { type PolicyObject, PROTOCOLS } from "../../../src/policy/model.ts";
import { NAMESPACES } from "./shop.ts";

const POD_LABELS = { app: ["web", "api", "db", "cache", "monitor"], tier: ["front", "back"] };
const NAMESPACE_LABELS = { team: ["shop", "ops"], env: ["prod", "test"] };
/** Each range with some that lie inside it: outsiders, nodes, and the pods of each node. */
const BLOCKS = {
  "0.0.0.0/0": ["192.0.2.128/25", "10.244.0.0/16", "10.244.1.0/24"],
  "192.0.2.0/24": ["192.0.2.100/32", "192.0.2.192/26", "192.0.2.8/29"],
  "10.244.0.0/16": ["10.244.0.0/24", "10.244.1.2/31", "10.244.0.4/30"],
  "::/0": ["2001:db8::200/120", "fd00:244::/56", "fd00:244:0:1::/64"],
  "2001:db8::/64": ["2001:db8::100/128", "2001:db8::/120"],
  "fd00:244::/56": ["fd00:244::/64", "fd00:244:0:1::2/127"],
};

const generateArray = <T>(item: fc.Arbitrary<T>, maxLength: number) => fc.array(item, { maxLength });
const generatePartial = <T extends object>(fields: { [Key in keyof T]: fc.Arbitrary<T[Key]> }) =>
  fc.record(fields, { requiredKeys: [] });

function generateSelector(labels: Record<string, string[]>) {
  const choices = Object.entries(labels);
  const expression = fc.oneof(
    ...choices.flatMap(([key, values]) => [
      fc.record({
        key: fc.constant(key),
        operator: fc.constantFrom("In", "NotIn"),
        values: fc.subarray(values, { minLength: 1 }),
      }),
      fc.record({ key: fc.constant(key), operator: fc.constantFrom("Exists", "DoesNotExist") }),
    ]),
  );
  const label = fc.constantFrom(...choices.flatMap(([key, values]) => values.map((value) => ({ [key]: value }))));
  return fc.oneof(
    fc.record({ matchLabels: label }),
    fc.record({ matchExpressions: generateArray(expression, 2) }),
    generatePartial({ matchLabels: label, matchExpressions: generateArray(expression, 1) }),
  );
}

const [podSelector, namespaceSelector] = [generateSelector(POD_LABELS), generateSelector(NAMESPACE_LABELS)];
const ipBlock = fc.oneof(
  ...Object.entries(BLOCKS).map(([cidr, inner]) => fc.record({ cidr: fc.constant(cidr), except: fc.subarray(inner) })),
);
const peers = generateArray(
  fc.oneof(
    fc.record({ podSelector }),
    fc.record({ namespaceSelector }),
    fc.record({ podSelector, namespaceSelector }),
    fc.record({ ipBlock }),
  ),
  3,
);
const protocol = fc.constantFrom(...PROTOCOLS);
const ports = generateArray(
  fc.oneof(
    generatePartial({ protocol, port: fc.constantFrom<number | string>(80, 81, 8080, "http", "dns", "signal") }),
    fc.record({ protocol, port: fc.constantFrom(1, 80, 81), endPort: fc.constantFrom(81, 8079, 8080, 65535) }),
  ),
  4,
);
const policy = fc.record({
  namespace: fc.constantFrom("shop", "shop", ...Object.keys(NAMESPACES)),
  podSelector,
  rest: generatePartial({
    policyTypes: fc.subarray(["Ingress", "Egress"]),
    ingress: generateArray(fc.record({ from: peers, ports }), 3),
    egress: generateArray(fc.record({ to: peers, ports }), 3),
  }),
});

/** The same seed always generates the same policies. */
export async function generatePolicies(seed: number): Promise<PolicyObject[]> {
  const [sampled = []] = await fc.sample(fc.noBias(fc.array(policy, { minLength: 1, maxLength: 6 })), {
    seed,
    numRuns: 1,
  });
  return sampled.map(({ namespace, podSelector, rest }, index) => ({
    metadata: { name: `random-${seed}-${index}`, namespace },
    spec: { podSelector, ...rest },
  }));
}
