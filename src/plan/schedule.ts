import type { V1Node } from "@kubernetes/client-node";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import type { ClusterNode, HostBlueprint } from "../blueprint/types.ts";
import { getMinorVersion } from "../catalog/version.ts";
import { getNotReadyReason } from "../kube/nodes.ts";
import { CONTROL_PLANE, UNITS } from "../protocol/paths.ts";
import type { Role, Spec } from "../spec/index.ts";
import { combineErrors, HawserError, withDefaultCode } from "../util/errors.ts";
import { computeBudget, countSpareEtcdMembers } from "./budget.ts";
import { DISRUPTIVE, type HostDiff, isEmptyDiff } from "./diff/hosts.ts";
import { isInterrupted, isNew } from "./node-phase.ts";

export const IGNORE_LABEL = "hawser.io/ignore-during-upgrade";
export const OUTSIDE_LIMIT = "the node is excluded by --limit";
const MAX_KUBELET_SKEW = 3;

/** The desired and observed state of one listed node. An unreachable host has no `state` and no `diff`. */
export interface NodeState {
  node: ClusterNode;
  desired: HostBlueprint;
  live?: V1Node;
  state?: HostState;
  diff?: HostDiff;
}

export type ReachableNodeState = Required<Omit<NodeState, "live">> & Pick<NodeState, "live">;

export const isWithinLimit = ({ limit }: { limit?: string[] }, name: string): boolean => limit?.includes(name) ?? true;

export interface Skipped {
  node: string;
  reason: string;
}

export interface Schedule {
  /** New and broken nodes, and non-disruptive changes: applied concurrently. */
  direct: ReachableNodeState[];
  /** Healthy nodes that must restart something: within the budget. */
  rolling: ReachableNodeState[];
  skipped: Skipped[];
  /** Nodes that can be scheduled only once the API is available. */
  deferred: string[];
  concurrency: { controlPlanes: number; workers: number };
}

export interface ScheduleInput {
  spec: Spec;
  established: boolean;
  isApiAvailable: boolean;
  /** Only these nodes may change. */
  limit?: string[];
}

export const isIgnored = ({ node, live }: { node: Pick<ClusterNode, "labels">; live?: V1Node }): boolean =>
  [node.labels, live?.metadata?.labels].some((labels) => labels?.[IGNORE_LABEL] === "true");

/** The nodes of the cluster that this run cannot or may not change. */
export function listExcludedNodes(nodeStates: NodeState[], requests: { limit?: string[] }): string[] {
  return nodeStates
    .filter(
      (nodeState) =>
        !isNew(nodeState) &&
        (!nodeState.state || isIgnored(nodeState) || !isWithinLimit(requests, nodeState.node.name)),
    )
    .map(({ node }) => node.name);
}

const isWorker = ({ node }: NodeState): boolean => node.roles.includes("worker");

export function changesControlPlane({ node, state, diff }: ReachableNodeState): boolean {
  return node.controlPlane && (diff.restart.includes(CONTROL_PLANE) || state.controlPlane.drifted.length > 0);
}

function isDisruptive(reachable: ReachableNodeState): boolean {
  const { reconfigures, agent, restart } = reachable.diff;
  return reconfigures || agent || changesControlPlane(reachable) || restart.some((unit) => DISRUPTIVE.includes(unit));
}

/** Unreachable, NotReady, or with a stopped unit or component. */
export function isDown({ node, live, state }: NodeState, isApiAvailable: boolean): boolean {
  if (!state || ![UNITS.kubelet, UNITS.containerd].every((unit) => state.activeUnits.includes(unit))) return true;
  return (
    (isApiAvailable && getNotReadyReason(live) !== undefined) ||
    (node.controlPlane && state.controlPlane.failing.length > 0)
  );
}

export function isEtcdVoter({ state: { controlPlane } }: ReachableNodeState): boolean {
  return Boolean(controlPlane.etcdListens) || !controlPlane.failing.includes("etcd");
}

/** A control plane with a stopped component may still serve requests, and count toward etcd's quorum. */
function isOutOfService(reachable: ReachableNodeState, isApiAvailable: boolean): boolean {
  const affectsQuorum =
    isApiAvailable &&
    reachable.node.controlPlane &&
    isEtcdVoter(reachable) &&
    (changesControlPlane(reachable) || reachable.diff.reconfigures);
  return isDown(reachable, isApiAvailable) && !affectsQuorum;
}

/** Decides which nodes change, and how many at a time. Throws, with the calculation, if the budget is exhausted. */
export function buildSchedule(nodeStates: NodeState[], input: ScheduleInput): Schedule {
  const { established, isApiAvailable } = input;
  const schedule: Omit<Schedule, "concurrency"> = { direct: [], rolling: [], skipped: [], deferred: [] };
  for (const nodeState of nodeStates) {
    const { name } = nodeState.node;
    const skip = (reason: string): unknown => schedule.skipped.push({ node: name, reason });
    if (!nodeState.state || !nodeState.diff) {
      skip(
        isIgnored(nodeState) ? `the node is labelled ${IGNORE_LABEL}, and is unreachable` : "the host is unreachable",
      );
      continue;
    }
    const reachable = { ...nodeState, state: nodeState.state, diff: nodeState.diff };
    const isUnfinished =
      isInterrupted(reachable) || (reachable.node.controlPlane && reachable.state.controlPlane.drifted.length > 0);
    if (isEmptyDiff(reachable.diff) && !isUnfinished) continue;
    if (!isWithinLimit(input, name)) skip(OUTSIDE_LIMIT);
    else if (isNew(reachable) || !established) schedule.direct.push(reachable);
    else if (isIgnored(reachable) && reachable.diff.reconfigures) skip(`the node is labelled ${IGNORE_LABEL}`);
    else if (isInterrupted(reachable)) schedule.rolling.push(reachable);
    else if (isOutOfService(reachable, isApiAvailable) || !isDisruptive(reachable)) schedule.direct.push(reachable);
    else if (isApiAvailable) schedule.rolling.push(reachable);
    else schedule.deferred.push(name);
  }
  const failures = checkVersionSkew(nodeStates, schedule, input.spec);
  const concurrency = computeConcurrency(nodeStates, schedule.rolling, input, failures);
  if (failures.length > 0) throw withDefaultCode("precondition-failed", combineErrors(failures));
  return { ...schedule, concurrency };
}

function computeConcurrency(
  nodeStates: NodeState[],
  rolling: ReachableNodeState[],
  { spec, isApiAvailable, limit }: ScheduleInput,
  failures: HawserError[],
): Schedule["concurrency"] {
  // An interrupted update is completed first, so that node is available before any other is stopped.
  const listDownNodes = (group: NodeState[]): string[] =>
    group
      .filter((nodeState) => isDown(nodeState, isApiAvailable) && !isInterrupted(nodeState))
      .map(({ node }) => node.name);
  const existing = nodeStates.filter((nodeState) => !isNew(nodeState));
  // A node that is already down consumes no additional budget.
  const budgeted = rolling.filter(
    (reachable) => reachable.diff.reconfigures && !isInterrupted(reachable) && !isDown(reachable, isApiAvailable),
  );
  // An upgrade that could not finish in one role is not begun in the other.
  const isUpgrade = !limit && budgeted.some(({ diff }) => diff.artifacts.some(({ name }) => name === "kubelet"));
  const countSpareNodes = (role: Role): number => {
    const hasRole = ({ node }: NodeState): boolean => node.roles.includes(role);
    const counted = existing.filter((nodeState) => hasRole(nodeState) && !isIgnored(nodeState));
    const down = listDownNodes(counted);
    const { spare, explanation } = computeBudget(spec.upgrade, role, counted.length, down);
    // Repairs and renewals proceed one at a time, regardless of unavailable nodes.
    if (spare === 0 && (isUpgrade || budgeted.some(hasRole))) {
      const fix = [
        `Nothing was changed. First repair ${down.join(", ")}: power on what is off, and run \`hawser up\` without the edit`,
        "(`hawser status --spec` prints the applied file). Then apply the edit.",
        `Otherwise use --remove, label the nodes ${IGNORE_LABEL}=true, or raise the budget.`,
      ].join(" ");
      failures.push(new HawserError(explanation, { fix }));
    }
    return Math.max(1, spare);
  };
  const members = existing.filter(({ node }) => node.controlPlane);
  const workers = countSpareNodes("worker");
  const controlPlanes = Math.min(
    countSpareNodes("control-plane"),
    countSpareEtcdMembers(members.length, listDownNodes(members).length),
    members.some(isWorker) ? workers : Number.POSITIVE_INFINITY,
  );
  return { controlPlanes, workers };
}

function checkVersionSkew(
  nodeStates: NodeState[],
  { direct, rolling }: Pick<Schedule, "direct" | "rolling">,
  spec: Spec,
): HawserError[] {
  const desired = spec.kubernetes.version;
  const changing = new Set([...direct, ...rolling].map(({ node }) => node));
  const getKubeletVersion = ({ state, live }: NodeState): string | undefined =>
    state?.record?.artifacts.kubelet?.version ??
    (live?.status?.nodeInfo?.kubeletVersion.replace(/^v/, "") || undefined);
  const isBehind = (nodeState: NodeState): boolean =>
    ![getKubeletVersion(nodeState), nodeState.state?.controlPlane.version].every(
      (version) => (version ?? desired) === desired,
    );
  const isUpgrading = nodeStates.some(
    (nodeState) => changing.has(nodeState.node) && !isNew(nodeState) && isBehind(nodeState),
  );
  const hasWorkerUpgrade = nodeStates.some(
    (nodeState) =>
      changing.has(nodeState.node) && !nodeState.node.controlPlane && (isNew(nodeState) || isBehind(nodeState)),
  );
  return nodeStates.flatMap((nodeState) => {
    const { name, controlPlane } = nodeState.node;
    if (changing.has(nodeState.node)) return [];
    const minorSkew =
      getMinorVersion(desired) -
      getMinorVersion(nodeState.state?.controlPlane.version ?? getKubeletVersion(nodeState) ?? desired);
    if (isUpgrading && controlPlane && !nodeState.state && !isIgnored(nodeState)) {
      return [
        new HawserError(`${name}: an unreachable control plane stops an upgrade`, {
          fix: "Nothing was changed. Make the node reachable, or remove it first.",
        }),
      ];
    }
    if (controlPlane ? minorSkew > 0 && hasWorkerUpgrade : isUpgrading && minorSkew > MAX_KUBELET_SKEW) {
      const rule = controlPlane
        ? "no kubelet may be newer than an API server"
        : `a kubelet may be at most ${MAX_KUBELET_SKEW} minor versions behind`;
      return [
        new HawserError(`${name}: skipping the node would violate version skew, since ${rule}`, {
          fix: "Nothing was changed. Upgrade it too, or remove it.",
        }),
      ];
    }
    return [];
  });
}

/** A restart leaves pods running, but a new kubelet or containerd may not. A single-node cluster is never drained. */
export function listDrainedNodes({ rolling }: Schedule, nodeStates: NodeState[]): string[] {
  if (nodeStates.filter((nodeState) => !isNew(nodeState)).length < 2) return [];
  const hasNewBinary = ({ diff, state }: ReachableNodeState): boolean =>
    diff.artifacts.some(
      ({ name, version, restarts }) => restarts && state.record?.artifacts[name]?.version !== version,
    );
  return rolling.filter(hasNewBinary).map(({ node }) => node.name);
}
