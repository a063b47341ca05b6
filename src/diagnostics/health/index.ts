/** The health model that `status` and `check` share. Pure. */
import type { CheckedNode } from "../types.ts";
import { findCredentialProblems } from "./credentials.ts";
import { ETCD_DATA_FIX, findEtcdProblems, findMembershipProblems } from "./etcd.ts";
import { findFloatingProblems, toFloatingReport } from "./floating-addresses.ts";
import { findPressureProblems } from "./pressure.ts";
import type { HealthRule, Problem } from "./problem.ts";
import { findComponentProblems, findUnitProblems } from "./processes.ts";
import { findDiskProblems, findSnapshotProblems } from "./storage.ts";

const RULES: HealthRule[] = [
  findDiskProblems,
  findCredentialProblems,
  findUnitProblems,
  findComponentProblems,
  findEtcdProblems,
  findSnapshotProblems,
];

function listNodeProblems(node: CheckedNode): Problem[] {
  const { health, healthFailure, etcdDataProblem } = node;
  const problems = health ? RULES.flatMap((rule) => rule(health, node)) : [];
  const isDiskFull = problems.some(({ cause }) => cause === "disk-space");
  problems.push(...findPressureProblems(node.pressures?.filter((type) => !(isDiskFull && type === "DiskPressure"))));
  if (healthFailure) {
    const fix = "Check that the host is not overloaded and that systemd responds, then run again.";
    problems.push({ cause: "health-unknown", message: `the host's health could not be read: ${healthFailure}`, fix });
  }
  // A member without its data cannot start, and `hawser up` does not repair that.
  if (etcdDataProblem)
    problems.unshift({
      cause: "etcd-data",
      message: etcdDataProblem,
      fix: ETCD_DATA_FIX,
      consequences: ["control-plane-down"],
    });
  const consequences = problems.flatMap(({ consequences = [] }) => consequences);
  return problems.filter(({ cause }) => !consequences.includes(cause));
}

export const isUnableToRunPods = (node: CheckedNode): boolean =>
  listNodeProblems(node).some(({ blocksPods }) => blocksPods);

export function listProblems(nodes: CheckedNode[]): (Problem & { node: string })[] {
  return [
    ...nodes.flatMap((node) => listNodeProblems(node).map((problem) => ({ ...problem, node: node.name }))),
    ...[...findMembershipProblems(nodes), ...findFloatingProblems(nodes.map(toFloatingReport))].map(
      ([node, problem]) => ({ ...problem, node }),
    ),
  ];
}
