import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import type { Route } from "../agent/probe/inspect.ts";
import { CAUSES } from "./causes.ts";
import { diagnose } from "./diagnosis/index.ts";
import { getPodState } from "./pods/deploy.ts";
import { samplePairs } from "./sample.ts";
import { buildEvidence, closedTunnel } from "./testing.ts";
import { API_SERVER, type CheckedNode, type Evidence, type Probe } from "./types.ts";

const listFindings = (evidence: Evidence) => diagnose(evidence).map(({ cause, nodes }) => `${cause} ${nodes}`);
const inspection = {
  identities: {},
  droppingChains: [],
  sysctls: { "net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1" },
};
const withNodeChanges = (evidence: Evidence, changes: Record<string, Partial<CheckedNode>>): Evidence => ({
  ...evidence,
  nodes: evidence.nodes.map((node) => ({ ...node, ...changes[node.name] })),
});

/** An inspection in which every pod address matches `route`. */
function buildPodRoutes({ results }: Evidence, route: Route): Partial<CheckedNode> {
  const toPods = Object.fromEntries(results.flatMap(({ kind, address }) => (kind === "pod" ? [[address, route]] : [])));
  const routing = { table: [], toPeers: {}, toPods, diversions: [], divertedByCloudSetup: false };
  return { inspection: { ...inspection, routing } };
}

describe("samples", () => {
  it.each([2, 24, 25, 26, 200, 1001])("of %i nodes cover each in both directions", (nodeCount) => {
    const nodes = Array.from({ length: nodeCount }, (_, index) => index);
    const pairs = samplePairs(nodes, nodes).map(String);
    expect(pairs).toHaveLength(nodeCount * (nodeCount <= 24 ? nodeCount - 1 : 6));
    expect(new Set(samplePairs(nodes, nodes).map(([from, to]) => `${to},${from}`))).toEqual(new Set(pairs));
  });

  it("cover both ends, whatever their sizes", async () => {
    const sizes = fc.integer({ min: 1, max: 120 });
    await fc.assert(
      fc.property(sizes, sizes, (a, b) => {
        const pairs = samplePairs(
          Array.from({ length: a }, (_, n) => n),
          Array.from({ length: b }, (_, n) => -1 - n),
        );
        expect([new Set(pairs.map(([from]) => from)).size, new Set(pairs.map(([, to]) => to)).size]).toEqual([a, b]);
        expect(pairs.length).toBeLessThanOrEqual(Math.max(24 * 24, 6 * Math.max(a, b)));
      }),
      { seed: 1 },
    );
  });
});

describe("the diagnosis", () => {
  it.each([6, 200])("groups the failures of a blocked tunnel among %i nodes into one finding", (nodeCount) => {
    expect(diagnose(buildEvidence(nodeCount))).toEqual([]);
    const evidence = buildEvidence(nodeCount, closedTunnel("w-2"));
    const [finding, ...others] = diagnose(evidence);
    expect(others).toEqual([]);
    expect(finding).toMatchObject({ cause: "port-blocked", nodes: ["w-2"] });
    expect(finding?.probes).toBe(evidence.results.filter(({ status }) => status === "failed").length);
  });

  it("explains a probe from an API server whose host is unknown by the path between two nodes", () => {
    const evidence = buildEvidence(2, ({ kind, flow, to }) => kind === "flow" && flow === "vxlan" && to === "cp-2");
    const fromApi = {
      kind: "api-to-pod",
      from: API_SERVER,
      to: "cp-2",
      protocol: "tcp",
      address: "",
      port: 80,
    } as const;
    evidence.results.push({ ...fromApi, status: "failed" });
    expect(listFindings(evidence)).toEqual(["port-blocked cp-1,cp-2"]);
  });

  it("attributes the failure to a joining node, though only its own paths were probed", () => {
    const evidence = buildEvidence(6, ({ flow }) => flow === "vxlan");
    const results = evidence.results.filter(({ kind, from, to }) => kind === "flow" && [from, to].includes("w-3"));
    expect(listFindings({ ...evidence, results })).toEqual(["port-blocked w-3"]);
  });

  it("suggests another port when the tunnel's fails everywhere", () => {
    const [finding] = diagnose(buildEvidence(6, ({ kind, flow }) => kind === "flow" && flow === "vxlan"));
    expect(finding?.message).toMatch(/^UDP 8472 does not arrive between any two nodes/);
    expect(finding?.fix).toContain("set network.port");
  });

  it.each<[string, (probe: Probe) => boolean, string[]]>([
    [
      "etcd between two members",
      ({ flow, from, to }) => flow === "etcd-peer" && from === "cp-1" && to === "cp-3",
      ["port-blocked cp-1,cp-3"],
    ],
    [
      "two nodes' tunnels",
      (probe) => closedTunnel("w-1")(probe) || closedTunnel("w-3")(probe),
      ["port-blocked w-1,w-3"],
    ],
    [
      "a tunnel, and a policy elsewhere",
      (probe) => closedTunnel("w-1")(probe) || (probe.kind === "deny" && probe.to === "w-3"),
      ["port-blocked w-1", "policy-not-enforced w-3"],
    ],
    [
      "a tunnel, and pods between two others",
      (probe) => closedTunnel("w-1")(probe) || (probe.kind === "pod" && probe.from === "w-2" && probe.to === "w-3"),
      ["port-blocked w-1", "unexplained w-2,w-3"],
    ],
    [
      "all ports into a node, one of which has a single source",
      ({ kind, flow, from, to }) => kind === "flow" && to === "w-1" && (flow === "vxlan" || from === "cp-1"),
      ["port-blocked w-1"],
    ],
    [
      "all ports into and out of a node",
      ({ kind, from, to }) => kind === "flow" && (from === "w-1" || to === "w-1"),
      ["port-blocked w-1"],
    ],
    [
      "different ports of two nodes",
      ({ kind, flow, from, to }) =>
        kind === "flow" && (flow === "vxlan" ? to === "w-1" : from === "cp-1" && to === "w-2"),
      ["port-blocked cp-1,w-2", "port-blocked w-1"],
    ],
    [
      "the API from a node, whose kube-proxy and DNS server then miss new Services",
      ({ kind, flow, from }) => kind === "dns" || (from === "w-1" && (flow === "api" || kind.endsWith("service"))),
      ["port-blocked w-1"],
    ],
    [
      "one API server of three, and DNS",
      ({ kind, flow, to }) => to === "cp-2" && (flow === "api" || kind === "dns-server"),
      ["port-blocked cp-2", "dns cp-2"],
    ],
    ["large transfers from a node", ({ kind, to }) => kind === "large" && to === "w-2", ["mtu w-2"]],
    [
      "Services within a node",
      ({ kind, from }) => kind === "local-service" && from === "w-2",
      ["bridge-netfilter-off w-2"],
    ],
    [
      "all Services on a node",
      ({ kind, from, to }) => (kind.endsWith("service") && from === "w-2") || (kind === "node-port" && to === "w-2"),
      ["service-proxy-down w-2"],
    ],
    ["NodePorts of a node", ({ kind, to }) => kind === "node-port" && to === "w-2", ["port-blocked w-2"]],
    ["one DNS server of two", ({ kind, to }) => kind === "dns-server" && to === "cp-2", ["dns cp-2"]],
    [
      "the path from the API server to a pod",
      ({ kind, to }) => kind === "api-to-pod" && to === "w-1",
      ["unexplained cp-1,w-1"],
    ],
  ])("identifies the cause when this fails: %s", (_, fails, expected) => {
    expect(listFindings(buildEvidence(6, fails))).toEqual(expected);
  });

  it("counts every failure in exactly one finding", async () => {
    const healthy = buildEvidence(5);
    const indexes = fc.uniqueArray(fc.nat(healthy.results.length - 1), { minLength: 1, maxLength: 120 });
    await fc.assert(
      fc.property(indexes, (failed) => {
        const results = healthy.results.map((result, index) =>
          failed.includes(index) ? { ...result, status: "failed" as const } : result,
        );
        const findings = diagnose({ ...healthy, results });
        expect(findings.reduce((sum, { probes }) => sum + probes, 0)).toBe(failed.length);
        expect(findings.filter(({ nodes }) => nodes.length === 0)).toEqual([]);
      }),
      { seed: 1 },
    );
  });

  it("reports clock skew, but not for a host whose response was slow", () => {
    const buildClock = (minOffsetMs: number, maxOffsetMs: number) => ({ clock: { minOffsetMs, maxOffsetMs } });
    const clocks = {
      "cp-1": buildClock(-20, 20),
      "cp-2": buildClock(-10, 30),
      "cp-3": buildClock(-30_000, 100),
      "w-1": buildClock(60_000, 60_040),
    };
    expect(diagnose(withNodeChanges(buildEvidence(4), clocks))).toMatchObject([
      { cause: "clock-skew", nodes: ["w-1"], message: expect.stringContaining("w-1 is 60 s ahead of cp-2") },
    ]);
  });

  it("attributes a kubelet timeout to the blocked API port, not to the host", () => {
    const evidence = buildEvidence(6, ({ flow, from }) => flow === "api" && from === "w-1");
    const pods = { failureKind: "timeout", reason: "the node is not Ready" } as const;
    expect(listFindings(withNodeChanges(evidence, { "w-1": { pods, inspection } }))).toEqual(["port-blocked w-1"]);
    expect(listFindings(withNodeChanges(buildEvidence(6), { "w-1": { pods, inspection } }))).toEqual([
      "pod-not-started w-1",
    ]);
    expect(listFindings(withNodeChanges(buildEvidence(6), { "w-1": { pods } }))).toEqual(["host-unreachable w-1"]);
  });

  it.each([
    ["tunl0", "port-blocked w-1"],
    ["flannel.ipip", "port-blocked w-1"],
    ["eth0", "unexplained w-1"],
  ])("attributes lost pod traffic to IP-in-IP only if its route uses such a tunnel: %s", (link, expected) => {
    const evidence = buildEvidence(6, (probe) => probe.kind !== "flow" && closedTunnel("w-1")(probe));
    const changes = evidence.nodes.map(({ name }) => [name, buildPodRoutes(evidence, { to: "10.128.0.0/10", link })]);
    expect(listFindings(withNodeChanges(evidence, Object.fromEntries(changes)))).toEqual([expected]);
  });

  it.each([
    [{ to: "10.128.4.0/25", link: "docker0" }, "`ip route delete 10.128.4.0/25 dev docker0`"],
    [{ to: "10.128.4.2", type: "blackhole" }, "`ip route delete blackhole 10.128.4.2`"],
  ])("quotes the route %j, which shadows a pod subnet", (route, command) => {
    const isOnPath = ({ from, to }: Probe) => [from, to].toSorted().join() === "w-1,w-2";
    const evidence = buildEvidence(6, (probe) => ["pod", "large"].includes(probe.kind) && isOnPath(probe));
    const shadowed = withNodeChanges(evidence, { "w-1": buildPodRoutes(evidence, route) });
    expect(diagnose(shadowed)).toMatchObject([
      { cause: "range-overlap", nodes: ["w-1"], fix: expect.stringContaining(command) },
    ]);
  });

  it.each([
    [false, /^Delete `the rule` on w-1, or accept/],
    [true, /^Accept this traffic before `the rule` on w-1\. /],
  ])("advises deleting a rule, but not a firewall's default policy: isPolicy=%s", (isPolicy, expected) => {
    const evidence = buildEvidence(6, closedTunnel("w-1"));
    const drop = { node: "w-1", rule: "the rule", chain: "inet filter input", isPolicy };
    const results = evidence.results.map((result) => (result.kind === "flow" ? { ...result, drop } : result));
    expect(diagnose({ ...evidence, results })[0]?.fix).toMatch(expected);
  });

  it("ignores a CNI file that takes precedence but causes no failure", () => {
    expect(
      listFindings(
        withNodeChanges(buildEvidence(6), { "w-1": { inspection, conflictingCniFile: "/etc/cni/net.d/00-meta.conf" } }),
      ),
    ).toEqual([]);
  });

  it("has a section of the manual for each cause", () => {
    const manual = readFileSync(new URL("../../docs/troubleshooting.md", import.meta.url), "utf8");
    expect([...manual.matchAll(/^## `(.*)`$/gm)].map(([, cause]) => cause)).toEqual(CAUSES);
  });
});

it.each([
  [{ containerStatuses: [{ state: { waiting: { reason: "ContainerCreating" } } }], startTime: "now" }, undefined],
  [
    { containerStatuses: [{ state: { waiting: { reason: "ErrImagePull", message: "denied" } } }] },
    { failureKind: "image", reason: "denied" },
  ],
  [{ phase: "Failed", reason: "OutOfpods", message: "no room" }, { full: "no room" }],
  [{ phase: "Pending" }, { failureKind: "timeout", reason: "the kubelet does not start new pods" }],
])("reads the state of the pod %j", (status, expected) => {
  expect(getPodState(status as never, undefined, { isKubeletTimedOut: true, isStartTimedOut: false })).toEqual(
    expected,
  );
});
