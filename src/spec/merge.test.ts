import { expect, it } from "vitest";
import { validateMerged } from "../blueprint/validate.ts";
import { formatProblem } from "./problem.ts";

const BASE = `name: prod
profile: cis
ssh: { key: id, sudoPassword: { env: PASSWORD } }
dns: { upstreams: [192.0.2.1, 192.0.2.2], replicas: 3 }
nodes:
  - { name: cp-1, address: 198.51.100.11, roles: [control-plane, worker], labels: { zone: a } }
  - { address: 198.51.100.21 }
`;
const validateWithBase = (text) =>
  validateMerged([
    { file: "/base/cluster.yaml", text: BASE },
    { file: "/stage/cluster.yaml", text },
  ]);

it("merges mappings by key and nodes by name, and replaces lists and secrets", () => {
  const { spec } = validateWithBase(`ssh: { sudoPassword: { file: password } }
profile:
dns: { upstreams: 192.0.2.3 }
nodes: [{ name: w-2, address: 198.51.100.22 }, { name: cp-1, labels: { rack: 1.10 } }, { address: 198.51.100.21, index: 5 }]`);
  expect(spec).toMatchObject({
    profile: "cis",
    dns: { upstreams: ["192.0.2.3"], replicas: 3 },
    nodes: [{ name: "cp-1", labels: { zone: "a", rack: "1.10" } }, { index: 5 }, { name: "w-2" }],
  });
  expect([spec.ssh.key, spec.ssh.sudoPassword]).toEqual(["/base/id", { file: "/stage/password" }]);
});

it.each([
  ["\ndns: { replicas: 0 }", "/stage/cluster.yaml:2: error: dns.replicas"],
  ["network: { podCidrs: 198.51.0.0/16 }", "/stage/cluster.yaml:1: error: network.podCidrs"],
  ["nodes: [{ name: cp-1 }, { name: cp-1, address: 198.51.100.12 }]", "/stage/cluster.yaml:1: error: nodes[2].name"],
  ["name: a\nname: b", '/stage/cluster.yaml:2: error: name: "name" is given twice'],
  ["[a]", "/stage/cluster.yaml:1: error: the file is not a mapping"],
  ["", "/stage/cluster.yaml: error: the file is empty"],
])("names the file and line of a problem in %j", (text, expected) => {
  expect(validateWithBase(text).problems.map(formatProblem).join("\n")).toContain(expected);
});
