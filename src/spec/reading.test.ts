import { homedir } from "node:os";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { parseSpec, validate } from "../blueprint/validate.ts";
import { InvalidSpecError } from "./index.ts";
import { LIMITS } from "./limits.ts";
import { buildClusterInput, listProblems } from "./testing.ts";

const CANONICAL_FILE = `name: prod
ssh: { user: ops, port: 2222, bastion: { address: jump.example.org, user: j, port: 22 } }
kubernetes:
  version: 1.37.4
  kubeconfigMode: "0640"
nodes:
  - { name: cp-1, address: 198.51.100.11, roles: [control-plane, worker] }
  - name: w-1
    address: w-1.example.org
    roles: [worker]
    labels: { rack: "1.10", ssd: "true", code: "007", edge: "" }
    taints: ["gpu:NoSchedule"]
    ssh: { bastion: false }
network:
  podCidrs: [10.32.0.0/14]
  masquerade: false
overrides:
  kubelet: { maxPods: 200, failSwapOn: false, kubeReservedCgroup: "12" }
`;
const editFile = (from, to) => {
  if (!CANONICAL_FILE.includes(from)) throw new Error(`${from} is not in the file`);
  return CANONICAL_FILE.replace(from, to);
};

describe("file format variants", () => {
  test.each([
    ["a byte-order mark", `\ufeff${CANONICAL_FILE}`],
    ["CRLF", CANONICAL_FILE.replaceAll("\n", "\r\n")],
    ["document markers", `# note\n---\n${CANONICAL_FILE}---\n`],
    ["a YAML 1.1 directive", `%YAML 1.1\n---\n${editFile('"0640"', "0640")}`],
    ["JSON", JSON.stringify(parse(CANONICAL_FILE), null, "\t")],
    ["an object", parse(CANONICAL_FILE)],
    [
      "anchors and merge keys",
      `x-a: &a { user: ops, port: 1 }\n${editFile("user: ops, port: 2222", "port: 2222, <<: [*a]")}`,
    ],
    ["one value for a list", editFile("[10.32.0.0/14]", "10.32.0.0/14")],
    ["other letter case", editFile("[control-plane, worker]", "[Worker, CONTROL-PLANE]")],
    ["a non-canonical taint", editFile('["gpu:NoSchedule"]', "gpu=:noschedule")],
    ["a leading v", editFile("1.37.4", "v1.37.4")],
    ["mode 0640", editFile('"0640"', "0640")],
    ["mode 640", editFile('"0640"', "640")],
    ["mode 0o640", editFile('"0640"', "0o640")],
    [
      "unquoted label values",
      editFile('"1.10", ssd: "true", code: "007", edge: ""', "1.10, ssd: true, code: 007, edge: "),
    ],
    ["a quoted number", editFile("2222", '"2222"')],
    ["no for false", editFile("masquerade: false", "masquerade: no")],
    ["a bastion on one line", editFile("{ address: jump.example.org, user: j, port: 22 }", "j@jump.example.org:22")],
    ["a bracket closed below its key", editFile("[10.32.0.0/14]", "[\n    10.32.0.0/14,\n  ]")],
    ["an empty section", `${CANONICAL_FILE}dns:\n`],
  ])("%s parses to the same Spec", (_, input) => {
    expect(JSON.stringify(parseSpec(input))).toBe(JSON.stringify(parseSpec(CANONICAL_FILE)));
  });

  test("a bracket closed below its key does not change brackets in a block scalar", () => {
    const kubelet = "\n    list: [\n      a\n    ]\n    text: |\n      {\n        [\n        ]\n      }";
    const { overrides } = parseSpec(
      editFile(' { maxPods: 200, failSwapOn: false, kubeReservedCgroup: "12" }', kubelet),
    );
    expect(overrides.kubelet).toEqual({ list: ["a"], text: "{\n  [\n  ]\n}\n" });
  });

  test("free-form mappings keep YAML's types, and labels their spelling", () => {
    const { overrides, nodes } = parseSpec(CANONICAL_FILE);
    expect(overrides.kubelet).toEqual({ maxPods: 200, failSwapOn: false, kubeReservedCgroup: "12" });
    expect(nodes[1].labels).toEqual({ rack: "1.10", ssd: "true", code: "007", edge: "" });
  });

  test.each([
    ["", "the file is empty"],
    ["- a\n", "expected mapping, found a list"],
    [Buffer.from(CANONICAL_FILE, "utf16le").toString(), "not UTF-8"],
    [`${CANONICAL_FILE}---\n${CANONICAL_FILE}`, "a second YAML document"],
    [`${CANONICAL_FILE}name: other\n`, '"name" is given twice, here and on line 1'],
    [editFile("  version", "\tversion"), "Indent with spaces"],
    [editFile("  masquerade", "\u00a0\u00a0masquerade"), "no-break spaces"],
    [`\`\`\`yaml\n${CANONICAL_FILE}\`\`\`\n`, "Markdown fence"],
    [editFile("name: prod", "name: {{ name }}"), "template"],
    [editFile("name: prod", "name: *prod"), "no finished anchor"],
    [editFile("1.37.4", "1.30"), "Kubernetes 1.30 is too old"],
    [editFile("1.37.4", "1.40"), "catalog has no patch release of 1.40"],
    [editFile('"0640"', "416"), "416 looks like mode 0640 turned into decimal"],
    [editFile("[worker]", "control-plane, worker"), "write a list"],
    [editFile("failSwapOn: false", "failSwapOn: no"), 'Write false, or "no" for text'],
    [editFile("maxPods: 200", "maxPods: 0200"), "0200 is octal to some parsers"],
    [editFile("maxPods: 200", "other: .inf"), "cannot be passed on exactly"],
    [editFile("user: ops", "user:ops"), '"user" is not separated from its value'],
  ])("case %# names its cause", (input, cause) => {
    expect(listProblems(input)).toEqual([expect.stringContaining(cause)]);
  });
});

test("reports all problems in one pass with line numbers, and omits cascading errors", () => {
  const text = `name: Prod
nodes:
  - { name: a, address: 10.244.0.5, role: control-plane }
  - name: a
    adress: 198.51.100.12
  - 198.51.100.13
network:
  mtu: big
  serviceCidrs: [10.96.0.1/12]
dns: { address: 10.43.0.10 }
`;
  const { problems } = validate(text, { file: "c.yaml" });
  expect(problems.map(({ file, line, path, message }) => `${file}:${line} ${path}: ${message}`)).toEqual([
    'c.yaml:1 name: "Prod" is not a valid cluster name',
    'c.yaml:3 nodes[0].role: unknown field "role"',
    "c.yaml:4 nodes[1].name: a is also the name of nodes[0]",
    'c.yaml:5 nodes[1].adress: unknown field "adress"',
    "c.yaml:6 nodes[2]: expected mapping, found a single value",
    "c.yaml:7 network.podCidrs[0]: 10.244.0.0/16 contains 10.244.0.5, the address of a (network.podCidrs is not set, so this is its default)",
    'c.yaml:8 network.mtu: expected auto | integer from 576 to 65535, found "big"',
    "c.yaml:9 network.serviceCidrs[0]: 10.96.0.1/12 has host bits set, so it really means 10.96.0.0/12",
  ]);
  expect(problems[1].fix).toBe('Did you mean "roles"?');
  expect(listProblems(parse(text)).sort()).toEqual(listProblems(text).sort());
  expect(() => parseSpec(text)).toThrow(InvalidSpecError);
});

test("defaults are complete, and local paths absolute", () => {
  const nodes = [
    { address: "198.51.100.11", roles: "control-plane", ssh: { key: "~/id" } },
    { address: "W_1.example.org", ssh: { user: "me" } },
  ];
  const ssh = { user: "ops", hostKeyChecking: "strict", sudoPassword: { file: "../pw" } };
  const spec = parseSpec({ name: "a", ssh, nodes }, { file: "/srv/prod/cluster.yaml" });
  const inherited = { ...ssh, sudoPassword: { file: "/srv/pw" } };
  expect(spec.nodes).toMatchObject([
    { name: "node-198-51-100-11", internalAddress: ["198.51.100.11"], ssh: { ...inherited, key: `${homedir()}/id` } },
    { name: "w-1.example.org", internalAddress: [], roles: ["worker"], ssh: { ...inherited, user: "me" } },
  ]);
  expect(spec.network).toMatchObject({ plugin: "mesh", backend: "vxlan", port: 8472, vni: 1, nodePrefix: [24] });
  expect(spec.dns.address).toBe("10.96.0.10");
  expect(spec.ssh.port).toBeUndefined();
});

test.each([
  "ssh: { sudoPassword: hunter2 }",
  "ssh: { sudoPassword: { hunter2 } }",
  "ssh: { sudoPassword: [hunter2] }",
  "ssh: { sudoPassword: { env: hunter2! } }",
  "ssh: { sudoPassword:hunter2 }",
  "ssh: { sudoPassword: *hunter2 }",
  "ssh: { sudoPassword: !hunter2 }",
  "ssh:\n  sudoPassword: !a!hunter2",
  "ssh:\n  sudoPassword: |hunter2",
  'ssh: { sudoPassword: "\\Uhunter2 " }',
  "ssh: { password: hunter2 }",
  'ssh: { key: "-----BEGIN OPENSSH PRIVATE KEY-----\\nhunter2" }',
  "ssh: { bastion: 'me:hunter2@jump' }",
  "artifacts: { proxy: 'http://me:hunter2@proxy' }",
  "artifacts: { proxy: { url: 'http://me:hunter2@proxy' } }",
  "artifacts: { mirrors: { github: 'https://hunter2@mirror' } }",
  "artifacts: { mirrors: { github: 'https://mirror/?token=hunter2' } }",
  "artifacts: { registry: { host: 'me:hunter2@r.example.org' } }",
  "overrides: { containerd: { plugins: { cri: { registry: { configs: { r: { auth: { password: hunter2 } } } } } } } }",
])("an inline secret is rejected and not echoed: %s", (line) => {
  const result = validate(`${stringify(buildClusterInput())}${line}\n`);
  expect(result.ok).toBe(false);
  expect(JSON.stringify(result)).not.toContain("hunter2");
});

describe("limits", () => {
  const aliasBomb = Array.from({ length: 12 }, (_, i) => `x-${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`).join("\n");
  const aliasChain = Array.from({ length: 40 }, (_, i) => `x-${i + 1}: &a${i + 1} [*a${i}]`).join("\n");
  const cyclic = {};
  cyclic.self = cyclic;

  test.each([
    ["size", "#".repeat(LIMITS.bytes + 1), "larger than 8 MiB"],
    ["values", `a: [${"1,".repeat(LIMITS.values + 1)}]`, "more than 500000 values"],
    ["flow nesting", "[".repeat(1e5), "nested more than 32"],
    ["block nesting", "- ".repeat(1e5), "nested more than 32"],
    ["nesting through aliases", `x-0: &a0 a\n${aliasChain}`, "nested more than 32"],
    ["aliases of aliases", `x-0: &a0 a\n${aliasBomb}`, "once aliases are expanded"],
    ["aliases of long text", `x-0: &a ${"a".repeat(1e5)}\nx-1: [${"*a,".repeat(100)}]`, "once aliases are expanded"],
    ["an alias inside its anchor", "a: &a [*a]", "no finished anchor"],
    ["a million syntax errors", `name: "${"\\q".repeat(1e6)}"`, "invalid escape sequence"],
    ["millions of stray brackets", "]".repeat(4e6), "unexpected flow-seq-end"],
    ["a control character", "name: a\nssh: \x1b[0m", "control character"],
    ["a long list", `nodes: [${"a,".repeat(LIMITS.nodes + 1)}]`, "nodes has 10001 entries"],
    ["many duplicate keys", "a: 1\n".repeat(LIMITS.problems + 2), "more than 10000 problems"],
    ["a cyclic object", cyclic, "nested more than 32"],
  ])("%s", (_, input, cause) => expect(listProblems(input)).toEqual([expect.stringContaining(cause)]));

  test("5,000 nodes that share an anchor are valid", () => {
    const workers = Array.from({ length: 4999 }, (_, i) => `- { <<: *w, address: 172.16.${i >> 8}.${i & 255} }`);
    const header = "name: big\nx-w: &w { labels: { zone: a } }\nnetwork: { podCidrs: 10.128.0.0/11 }\nnodes:";
    const { nodes } = parseSpec([header, "- { address: cp, roles: control-plane }", ...workers].join("\n"));
    expect(nodes).toHaveLength(5000);
    expect(nodes[4999]).toMatchObject({ name: "node-172-16-19-134", labels: { zone: "a" } });
  });
});

describe("properties", () => {
  const propertyOptions = { seed: 3, numRuns: 200 };
  const expectRoundTripOrError = (input) => {
    const { ok, spec, problems } = validate(input);
    if (ok) expect(JSON.stringify(parseSpec(JSON.stringify(spec)))).toBe(JSON.stringify(spec));
    else expect(problems).toContainEqual(expect.objectContaining({ severity: "error", fix: expect.any(String) }));
  };

  test("corrupted text is rejected with a fix, or parses to a Spec that round-trips", async () => {
    const insertion = fc.string({ unit: fc.constantFrom(..."[]{}:,-&*!|>'\"#\n\t 0a./<"), maxLength: 3 });
    const property = fc.property(fc.nat(CANONICAL_FILE.length), fc.nat(4), insertion, (offset, deleteCount, text) =>
      expectRoundTripOrError(CANONICAL_FILE.slice(0, offset) + text + CANONICAL_FILE.slice(offset + deleteCount)),
    );
    await fc.assert(property, propertyOptions);
  });

  test("any value in any field is rejected with a fix, or round-trips", async () => {
    const listPaths = (value, path = []) =>
      typeof value === "object"
        ? Object.keys(value).flatMap((key) => [[...path, key], ...listPaths(value[key], [...path, key])])
        : [];
    const completeSpec = parseSpec(CANONICAL_FILE);
    const anyValue = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.nat(200), fc.constantFrom("::/0", "0.0.0.0/32", "::1"));
    const property = fc.property(fc.constantFrom(...listPaths(completeSpec)), anyValue, (path, value) => {
      const input = structuredClone(completeSpec);
      path.slice(0, -1).reduce((parent, key) => parent[key], input)[path.at(-1)] = value;
      expectRoundTripOrError(input);
    });
    await fc.assert(property, propertyOptions);
  });
});
