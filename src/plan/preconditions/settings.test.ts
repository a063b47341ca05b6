import { describe, expect, test } from "vitest";
import { parseSpec } from "../../blueprint/validate.ts";
import { collectHostFacts } from "../../inventory/facts.ts";
import { resolveClusterIdentity } from "../../inventory/identity.ts";
import { captureFailure, createHostRecord, createHostState } from "../../inventory/testing.ts";
import { buildClusterInput } from "../../spec/testing.ts";
import { formatError } from "../../util/errors.ts";
import { checkPlatform } from "./platform.ts";
import { checkHostIdentity, checkImmutableSettings, checkNodeRemoval, checkVersionChange } from "./settings.ts";

const createSpec = (sections = {}) => parseSpec(buildClusterInput(sections));
const formatFailures = (failures) => failures.map(formatError).join("\n");

describe("a live cluster", () => {
  test.each([
    [{ plugin: "flannel" }, "network.plugin cannot change from mesh to flannel: nodes on different settings"],
    [{ backend: "host-gw" }, "network.backend cannot change from vxlan to host-gw"],
    [{ port: 4789 }, "network.port cannot change from 8472 to 4789"],
    [{ vni: 2 }, "network.vni cannot change from 1 to 2"],
    [
      { podCidrs: ["10.244.0.0/15"] },
      "network.podCidrs cannot change from 10.244.0.0/16 to 10.244.0.0/15: nodes, pods",
    ],
    [{ serviceCidrs: ["10.96.0.0/16"] }, "network.serviceCidrs cannot change from 10.96.0.0/12"],
    [{ nodePrefix: 25 }, "Set it back to 24, or build a new cluster"],
  ])("rejects %j", (network, reason) => {
    expect(formatFailures(checkImmutableSettings(createSpec({ network }), createSpec()))).toContain(reason);
  });

  test.each([{ backend: "host-gw" }, { plugin: "calico", backend: "ipip" }])(
    "does not also reject the defaults that follow from %j",
    (network) => expect(checkImmutableSettings(createSpec({ network }), createSpec())).toHaveLength(1),
  );

  test("accepts a new MTU, and its own defaults written out, against a spec read back from a host", () => {
    const stored = JSON.parse(JSON.stringify(createSpec()));
    expect(checkImmutableSettings(createSpec({ network: { mtu: 1400, port: 8472, vni: 1 } }), stored)).toEqual([]);
  });

  test.each([
    ["1.34.2", ["1.34.10"], "cannot go down from 1.34.10 to 1.34.2"],
    ["1.33.4", ["1.33.4", "1.34.3"], "cannot go down from 1.34.3 to 1.33.4"],
    ["1.35.0", ["1.34.3", "1.33.4"], "cannot skip a minor version\n  Upgrade to a 1.34 release first."],
    ["1.34.10", ["1.34.9", "1.33.4"], /^$/],
    ["1.31.0", [], /^$/],
  ])("asked for %s while it runs %j", (expected, running, reason) => {
    expect(formatFailures(checkVersionChange(expected, running))).toMatch(reason);
  });

  test.each([
    [[], [], "The cluster has nodes that the file lacks: w-1"],
    [["w-1", "cp-1"], [], "--remove cp-1: the node is still in the file"],
    [["w-1", "w-2"], [], "--remove w-2: the cluster has no such node"],
    [["w-1"], ["w-1"], "--replace w-1: the node is not in the file"],
    [["w-1"], ["cp-1"], /^$/],
  ])("removes only named nodes: remove %j, replace %j", (remove, replace, reason) => {
    const observed = { applied: { nodes: { "cp-1": {}, "w-1": {} } }, cluster: { nodes: [] } };
    expect(formatFailures(checkNodeRemoval(createSpec(), observed, remove, replace))).toMatch(reason);
  });
});

const IDENTITY = { name: "test", caFingerprint: "AA" };
const W1 = { name: "w-1", controlPlane: false, addresses: ["198.51.100.21"] };
const createEnrolledHost = (cluster, node = W1) =>
  createHostState({
    record: createHostRecord({ cluster, node }),
    caFingerprint: cluster.caFingerprint,
    kubernetesMarkerPath: "ca.crt",
  });

describe("the hosts' identity", () => {
  const resolveIdentity = (...hosts) =>
    resolveClusterIdentity("test", { states: new Map(hosts.map((host, index) => [`h${index}`, host])) });
  const createUnmanagedHost = (caFingerprint) => createHostState({ caFingerprint, kubernetesMarkerPath: "ca.crt" });

  test("is undefined when they are unprovisioned, staged, or enrolled without a PKI", () => {
    const unstarted = createHostRecord({ cluster: IDENTITY, node: { controlPlane: true }, etcd: { state: "new" } });
    expect(
      resolveIdentity(
        createHostState(),
        createHostState({ record: createHostRecord() }),
        createHostState({ record: unstarted }),
      ),
    ).toBeUndefined();
  });

  test("is that of the enrolled hosts, alongside unprovisioned hosts and manually joined nodes", () => {
    expect(resolveIdentity(createHostState(), createUnmanagedHost("AA"), createEnrolledHost(IDENTITY))).toEqual(
      IDENTITY,
    );
  });

  test.each([
    [
      "another name",
      createEnrolledHost({ ...IDENTITY, name: "prod" }),
      "h1: the host belongs to the cluster prod, not test\n  A cluster cannot be renamed.",
    ],
    ["another CA", createEnrolledHost({ ...IDENTITY, caFingerprint: "BB" }), "belong to different clusters named test"],
    ["a kubeadm cluster", createUnmanagedHost("BB"), "h1: the host belongs to another Kubernetes cluster"],
    ["k0s", createHostState({ kubernetesMarkerPath: "/var/lib/k0s" }), "(/var/lib/k0s exists)"],
    [
      "a stale record",
      { ...createEnrolledHost(IDENTITY), caFingerprint: "BB" },
      "h1: the host belongs to another Kubernetes cluster",
    ],
  ])("is refused with a host of %s", (_, host, reason) => {
    expect(captureFailure(() => resolveIdentity(createEnrolledHost(IDENTITY), host))).toContain(reason);
  });

  test.each([
    [{ name: "w-2" }, createEnrolledHost(IDENTITY), "w-2: this host is the node w-1"],
    [{ controlPlane: true }, createEnrolledHost(IDENTITY), "the node cannot become a control plane in place"],
    [{ facts: { addresses: ["198.51.100.22"] } }, createEnrolledHost(IDENTITY), "the cluster address cannot change"],
    [{}, createHostState(), "the cluster has this node, but the host is unprovisioned"],
    [{}, createEnrolledHost(IDENTITY), /^$/],
  ])("ties each node to its host: %j", (change, host, reason) => {
    const node = { ...W1, facts: { addresses: W1.addresses }, ...change };
    expect(formatFailures(checkHostIdentity(node, host, {}, IDENTITY, true))).toMatch(reason);
  });
});

describe("a host", () => {
  test.each([
    [
      { kubernetes: { version: "1.35.0" } },
      { cgroupV1: true },
      "cgroup v1, on which the kubelet 1.35.0 does not start",
    ],
    [{ kubernetes: { version: "1.35.0" }, overrides: { kubelet: { failCgroupV1: false } } }, { cgroupV1: true }, /^$/],
    [{ kubernetes: { version: "1.34.3" } }, { cgroupV1: true }, /^$/],
    [{}, { kernel: "4.18.0-553.el8_10.x86_64" }, "set network.kubeProxy to iptables"],
    [{}, { kernel: "5.4.0-216-generic" }, "nftables mode needs 5.13"],
    [{}, { kernel: "5.14.0-570.el9.x86_64" }, /^$/],
    [{ network: { kubeProxy: "iptables" } }, { kernel: "4.18.0" }, /^$/],
  ])("for %j with %j", (sections, machine, reason) => {
    expect(
      formatFailures(
        checkPlatform(createSpec(sections), { machine: { ...createHostState().machine, ...machine } }, true),
      ),
    ).toMatch(reason);
  });

  test.each([
    [{ systemd: false }, "the host does not run systemd"],
    [{ architecture: "riscv64" }, "the architecture riscv64 is not supported"],
    [{ loopbackResolver: true }, "Set dns.upstreams"],
    [{ links: [] }, "cannot determine the cluster interface"],
  ])("is refused with %j", (machine, reason) => {
    const spec = createSpec();
    const host = createHostState({ machine: { ...createHostState().machine, ...machine } });
    expect(captureFailure(() => collectHostFacts(spec, spec.nodes[0], host))).toContain(reason);
  });

  test("behind NAT is given its own address, not the one that SSH uses", () => {
    const spec = createSpec({ nodes: [{ address: "203.0.113.5", roles: ["control-plane", "worker"] }] });
    expect(collectHostFacts(spec, spec.nodes[0], createHostState()).addresses).toEqual(["198.51.100.11"]);
  });
});
