import { describe, expect, it } from "vitest";
import type { HostHealth } from "../../agent/probe/health/index.ts";
import type { ProcessFailure } from "../../agent/probe/health/processes.ts";
import { diagnose, listUnconfirmedFailures } from "../diagnosis/index.ts";
import { liveNodeToCheckedNode } from "../nodes.ts";
import { buildEvidence } from "../testing.ts";
import type { CheckedNode, Evidence } from "../types.ts";

const [GIB, DAY_MS] = [2 ** 30, 24 * 3600 * 1000];
const members = [1, 2, 3].map((n) => ({
  id: `${n}`,
  name: `cp-${n}`,
  peerUrl: `https://198.18.0.${n}:2380`,
  learner: false,
}));
const etcd = { hasLeader: true, sizeBytes: GIB, usedBytes: GIB, quotaBytes: 2 * GIB };
const snapshots = { directory: "/backups", intervalHours: 6, idleSeconds: 3600 };
const buildFilesystems = (path: string, freeGib: number, totalGib: number, freeInodeRatio = 1) => [
  { paths: [path], freeBytes: freeGib * GIB, totalBytes: totalGib * GIB, freeInodeRatio },
];
const buildCredentials = (lifetimeDays: number, remainingDays: number) => [
  {
    kind: "kubelet-client" as const,
    path: "kubelet.pem",
    issued: (remainingDays - lifetimeDays) * DAY_MS,
    expires: remainingDays * DAY_MS,
  },
];
const buildFailure = (name: string, state: ProcessFailure["state"] = "stopped") => ({ name, state, log: [] });

function changeFirstNode(health: Partial<HostHealth>, node: Partial<CheckedNode> = {}, evidence = buildEvidence(4)) {
  const healthy = {
    isManaged: true,
    time: 0,
    failedUnits: [],
    failedComponents: [],
    credentials: [],
    filesystems: [],
    podResolver: { path: "", servers: [], searchDomains: [] },
  };
  const nodes = evidence.nodes.map((other, index) => ({
    ...other,
    health: { ...healthy, ...(index === 0 && health) },
    ...(index === 0 && node),
  }));
  return { ...evidence, nodes };
}
const diagnoseFirstNode = (...args: Parameters<typeof changeFirstNode>) => diagnose(changeFirstNode(...args));
const listCauses = (...args: Parameters<typeof diagnoseFirstNode>) =>
  diagnoseFirstNode(...args).map(({ cause, nodes }) => `${cause} ${nodes}`);

describe("the health model", () => {
  it.each<[string, Partial<HostHealth>, string[]]>([
    ["a healthy control plane", { etcd: { ...etcd, members }, snapshots }, []],
    ["a database near its quota", { etcd: { ...etcd, sizeBytes: 1.7 * GIB } }, ["etcd-space cp-1"]],
    ["a corrupt member", { etcd: { ...etcd, alarm: "CORRUPT" } }, ["etcd-data cp-1"]],
    ["a removed member", { etcd: { ...etcd, members: members.slice(0, 2) } }, ["etcd-member cp-3"]],
    [
      "a learner",
      { etcd: { ...etcd, members: members.map((member) => ({ ...member, learner: member.id === "2" })) } },
      ["etcd-member cp-2"],
    ],
    [
      "a member without a node",
      {
        etcd: {
          ...etcd,
          members: [...members, { id: "9", name: "old", peerUrl: "https://198.18.9.9:2380", learner: false }],
        },
      },
      ["etcd-member cp-1"],
    ],
    ["an unreadable member list", { etcd: { ...etcd, members: "deadline exceeded" } }, ["health-unknown cp-1"]],
    ["a certificate with 20 days left", { credentials: buildCredentials(365, 20) }, ["certificate-expiry cp-1"]],
    [
      "a kubelet that exits over its expired certificate",
      { credentials: buildCredentials(365, -1), failedUnits: [buildFailure("kubelet.service")] },
      ["certificate-expiry cp-1"],
    ],
    ["a new short-lived certificate", { credentials: buildCredentials(7, 5) }, []],
    ["a small disk with 5% free", { filesystems: buildFilesystems("/var", 1, 20) }, ["disk-space cp-1"]],
    ["a large disk with 5% free", { filesystems: buildFilesystems("/var", 50, 1000) }, []],
    ["a disk without inodes", { filesystems: buildFilesystems("/var", 10, 20, 0.01) }, ["disk-space cp-1"]],
    ["an overdue snapshot", { snapshots: { ...snapshots, idleSeconds: 8 * 3600 } }, ["snapshot-failed cp-1"]],
    [
      "no space for the next snapshot",
      { etcd, snapshots, filesystems: buildFilesystems("/backups", 1, 20) },
      ["snapshot-failed cp-1"],
    ],
    ["a stopped timer", { failedUnits: [buildFailure("hawser-snapshot.timer")] }, ["unit-down cp-1"]],
    [
      "a stopped runtime and its dependents",
      {
        failedUnits: [buildFailure("kubelet.service"), buildFailure("containerd.service")],
        failedComponents: [buildFailure("etcd")],
      },
      ["runtime-down cp-1"],
    ],
  ])("judges %s", (_, health, expected) => {
    expect(listCauses(health)).toEqual(expected);
  });

  it("reports a host whose health could not be read", () => {
    expect(listCauses({}, { health: undefined, healthFailure: "timed out" })).toEqual(["health-unknown cp-1"]);
  });

  it("reports a NotReady node only if its host shows no reason", () => {
    const pods = { failureKind: "timeout", reason: "the node is not Ready", isNotReady: true } as const;
    expect(listCauses({}, { pods })).toEqual(["node-not-ready cp-1"]);
    expect(listCauses({ failedUnits: [buildFailure("kubelet.service")] }, { pods })).toEqual(["kubelet-down cp-1"]);
  });

  it("attributes a NotReady node to its stopped API balancer", () => {
    const pods = { failureKind: "timeout", reason: "the node is not Ready", isNotReady: true } as const;
    expect(listCauses({ failedComponents: [buildFailure("api-balancer")] }, { pods })).toEqual([
      "control-plane-down cp-1",
    ]);
  });

  it("reports a Ready node under pressure, unless its full disk is reported", () => {
    const conditions = [
      { type: "Ready", status: "True" },
      { type: "MemoryPressure", status: "False" },
      { type: "DiskPressure", status: "True" },
    ];
    const { pressures } = liveNodeToCheckedNode({ metadata: { name: "cp-1" }, status: { conditions } });
    const listDiskCauses = (freeGib: number) =>
      listCauses({ filesystems: buildFilesystems("/var", freeGib, 1000) }, { pressures });
    expect(listDiskCauses(50)).toEqual(["node-pressure cp-1"]);
    expect(listDiskCauses(1)).toEqual(["disk-space cp-1"]);
  });

  it("attributes Services without endpoints to the controller manager, if no other one runs", () => {
    const evidence = buildEvidence(4, ({ kind }) => /service|node-port|ingress/.test(kind));
    const nodes = evidence.nodes.map((node, index) => ({ ...node, controlPlane: index === 0 }));
    const buildOutage = (state: ProcessFailure["state"]) =>
      changeFirstNode(
        { failedComponents: [buildFailure("kube-controller-manager", state)] },
        {},
        { ...evidence, nodes },
      );
    for (const state of ["missing", "stopped"] as const)
      expect(diagnose(buildOutage(state))).toMatchObject([{ cause: "control-plane-down" }]);
    expect(listUnconfirmedFailures(buildOutage("missing"))).toEqual([]);
    // A stopped one may be restarting, so the failures must be repeated.
    expect(listUnconfirmedFailures(buildOutage("stopped"))).not.toEqual([]);
    expect(listCauses({ failedComponents: [buildFailure("kube-controller-manager")] }, {}, evidence)).toContain(
      "service-proxy-down cp-1,cp-2,cp-3,w-1",
    );
  });

  it("reports an API outage although no control plane is provisioned", () => {
    const evidence = buildEvidence(4);
    expect(diagnose({ ...evidence, nodes: evidence.nodes.slice(3), isApiUnavailable: true })).toMatchObject([
      { cause: "api-unreachable", fix: expect.stringContaining("hawser restore") },
    ]);
  });

  it("attributes a leaderless member to the blocked peer port", () => {
    const evidence = buildEvidence(4, ({ flow, to }) => flow === "etcd-peer" && to === "cp-1");
    const health = { etcd: { ...etcd, hasLeader: false } };
    expect(listCauses(health)).toEqual(["etcd-member cp-1"]);
    expect(listCauses(health, {}, evidence)).toEqual(["port-blocked cp-1"]);
  });

  it("makes one finding of an API outage and its reason", () => {
    const evidence: Evidence = { ...buildEvidence(4), isApiUnavailable: true };
    expect(diagnoseFirstNode({ failedComponents: [buildFailure("etcd")] }, {}, evidence)).toMatchObject([
      { cause: "api-unreachable", message: "No API server responds; cp-1: etcd is not running" },
    ]);
  });
});
