import { expect, it } from "vitest";
import { sealCommand } from "../../agent/rpc/handlers/etcd-identity.ts";
import { createHostRecord, createHostState } from "../../inventory/testing.ts";
import { findEtcdProblems } from "./etcd.ts";

const SEALED = { clusterId: "17", marker: "uid-a", revision: 500 };
const CLUSTER = { nodes: [{}], objects: { a: {} } };

function createMember(live, { recorded = SEALED, hasEtcdData = true } = {}) {
  return createHostState({
    record: createHostRecord({ node: { controlPlane: true }, etcdIdentity: recorded ?? undefined }),
    controlPlane: { ...createHostState().controlPlane, hasEtcdData, etcdIdentity: live && { ...SEALED, ...live } },
  });
}

function listProblems(members, { cluster = CLUSTER, excluded = [] } = {}) {
  const states = new Map(members.map((state, index) => [`cp-${index + 1}`, state]));
  const problems = findEtcdProblems({ states, applied: { established: true }, cluster }, excluded);
  return problems.map(({ node, message }) => `${node}: ${message}`);
}

it.each([
  [createMember(undefined, { hasEtcdData: false }), "the etcd data in /var/lib/etcd is gone"],
  [createMember({ clusterId: "18" }), "the etcd member is foreign: its cluster ID is 18, not 17"],
  [createMember({ marker: "uid-b" }), "was started empty: its kube-system namespace is uid-b, not uid-a"],
  [createMember({ marker: undefined }), "was started empty: its kube-system namespace is missing"],
  [createMember({ revision: 499 }), "has diverged: its revision is 499, and it had already reached 500"],
])("reports only the faulty member, unless it is being replaced: %#", (member, message) => {
  const members = [createMember({ revision: 900 }), member];
  expect(listProblems(members)).toEqual([expect.stringMatching(`^cp-2: .*${message}`)]);
  expect(listProblems(members, { excluded: ["cp-2"] })).toEqual([]);
});

it("does not report a member that is only down", () => {
  expect(listProblems([createMember({}), createMember(undefined)])).toEqual([]);
});

it("finds a diverged or an empty etcd that has never been sealed", () => {
  const createUnsealed = (live) => createMember(live, { recorded: null });
  expect(listProblems([createUnsealed({}), createUnsealed({})])).toEqual([]);
  expect(listProblems([createUnsealed({}), createUnsealed({ marker: "uid-b" })]).join()).toMatch(
    /diverged.*uid-a.*diverged.*uid-b/,
  );
  expect(listProblems([createUnsealed({})], { cluster: { nodes: [], objects: {} } })).toEqual([
    expect.stringContaining("cp-1: the etcd member was started empty"),
  ]);
});

it("a sealed member names no peer and no token", () => {
  const memberArgs = ["etcd", "--initial-advertise-peer-urls=https://[fd00::1]:2380"];
  const bootstrapArgs = ["--initial-cluster=a=x,b=y", "--initial-cluster-state=new", "--initial-cluster-token=t"];
  expect(sealCommand([...memberArgs, ...bootstrapArgs, "--name=a"])).toEqual([
    ...memberArgs,
    ...["--initial-cluster=a=https://[fd00::1]:2380", "--initial-cluster-state=existing", "--name=a"],
  ]);
});
