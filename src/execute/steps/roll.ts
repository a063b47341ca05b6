import { groupBy, mapValues } from "es-toolkit";
import type { PlanContext } from "../../plan/context.ts";
import { buildHostEffects } from "../../plan/diff/effects.ts";
import { isInterrupted } from "../../plan/node-phase.ts";
import { changesControlPlane, listDrainedNodes, type ReachableNodeState } from "../../plan/schedule.ts";
import type { Effect } from "../../util/change.ts";
import { PhaseLock } from "../../util/phase-lock.ts";
import { buildControlPlaneEffects } from "./configure.ts";
import { buildDrainEffect } from "./cordon.ts";
import { partitionHostDiff } from "./prepare.ts";
import type { Step, StepName } from "./step.ts";
import { type UpdatePhase, updateNode } from "./update-node.ts";

/**
 * Control planes first, then workers. In each role the nodes with an interrupted update are first or, if there are
 * none, a single canary node: a faulty change then reaches no other node, regardless of the budget.
 */
export function planRollSteps(context: PlanContext): Step[] {
  const { schedule, nodeStates, observed } = context;
  // While the API is down only an interrupted update is resumed, and that node is already drained.
  const drained = new Set(observed.cluster ? listDrainedNodes(schedule, nodeStates) : []);
  const getStepName = ({ node }: ReachableNodeState): StepName =>
    node.controlPlane ? "roll-control-plane" : "roll-worker";
  const leadingByName = mapValues(groupBy(schedule.rolling, getStepName), (group) =>
    group.some(isInterrupted) ? group.filter(isInterrupted) : group.slice(0, 1),
  );
  const phaseLock = new PhaseLock<UpdatePhase>();
  return schedule.rolling.map((nodeState): Step => {
    const { node } = nodeState;
    const name = getStepName(nodeState);
    const shouldDrain = drained.has(node.name);
    const leading = leadingByName[name] ?? [];
    const predecessors = leading.includes(nodeState) ? [] : leading;
    const effects = [
      ...buildHostEffects(partitionHostDiff(nodeState).rest, context.contents[node.name] ?? {}),
      ...(changesControlPlane(nodeState) ? buildControlPlaneEffects(context, nodeState) : []),
    ];
    return {
      name,
      node: node.name,
      title: shouldDrain ? "drain and upgrade the node" : undefined,
      concurrencyGroup: {
        name,
        width: node.controlPlane ? schedule.concurrency.controlPlanes : schedule.concurrency.workers,
      },
      after: [
        "enroll",
        "start-control-plane",
        ...(node.controlPlane ? [] : ["roll-control-plane" as const]),
        ...predecessors.map((other) => `${name}:${other.node.name}` as const),
      ],
      effects: [...(shouldDrain ? [buildDrainEffect(node.name)] : []), ...markRestarts(effects)],
      run: (run) => updateNode(run, { context, nodeState, shouldDrain, phaseLock }),
    };
  });
}

/** A node is out of service for its update also if no unit restarts, as with a new runc. */
function markRestarts(effects: Effect[]): Effect[] {
  const hasRestart = effects.some(({ action }) => action === "restart");
  const listed: Effect[] = effects.length > 0 ? effects : [{ action: "run", target: "the health gate" }];
  return listed.map((effect) =>
    effect.action === "restart" || !hasRestart ? { ...effect, impact: "restart" } : effect,
  );
}
