/** The one path by which a node in service changes: drain, checkpoint, apply, health gate, and rollback if that fails. */

import type { PlanContext } from "../../plan/context.ts";
import { isInterrupted, isNew } from "../../plan/node-phase.ts";
import { changesControlPlane, isEtcdVoter, type ReachableNodeState } from "../../plan/schedule.ts";
import { CONTROL_PLANE, UNITS } from "../../protocol/paths.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { PhaseLock } from "../../util/phase-lock.ts";
import type { Run } from "../run.ts";
import { cordonAndDrain, uncordonNode } from "./cordon.ts";
import { enrollNode, getPeerUrl, isEnrolled } from "./enroll.ts";
import { releaseAddresses } from "./floating-addresses.ts";
import { type Baseline, measureBaseline, passHealthGate, runsVersion } from "./health-gate.ts";
import { fetchImages, installHostDiff } from "./install.ts";
import { partitionHostDiff } from "./prepare.ts";
import { buildAppliedRecord } from "./record.ts";

/** A drain needs the leading controller manager, which any control plane that is being replaced may be running. */
export type UpdatePhase = "drain" | "replace";

export interface NodeUpdate {
  context: PlanContext;
  nodeState: ReachableNodeState;
  shouldDrain: boolean;
  phaseLock: PhaseLock<UpdatePhase>;
}

export async function updateNode(run: Run, update: NodeUpdate): Promise<void> {
  const { context, nodeState, shouldDrain, phaseLock } = update;
  const { name } = nodeState.node;
  const { write = [], remove = [], artifacts = [], restart = [], agent, runtime } = partitionHostDiff(nodeState).rest;
  const host = run.host(name);
  if (!isInterrupted(nodeState)) await host.call("discardCheckpoint");
  await host.call("markInterrupted", { interrupted: true });
  if (shouldDrain || changesControlPlane(nodeState)) await releaseAddresses(run, name, nodeState.state);
  if (shouldDrain) {
    await phaseLock
      .take("drain", () => cordonAndDrain(run, name))
      .catch(async (error) => {
        await host.call("markInterrupted", { interrupted: isInterrupted(nodeState) });
        throw error;
      });
  }
  const [baseline] = await Promise.all([
    measureBaseline(run, context, name),
    host.call("saveCheckpoint", {
      files: [
        ...write.map(({ path, restarts, userDefined }) => ({ path, restarts, userDefined })),
        ...remove.map((path) => ({ path })),
      ],
      artifacts,
      agent,
      runtime: Boolean(runtime),
    }),
  ]);
  try {
    await applyChanges(run, update);
    // A kubelet that has restarted the components is known to be running.
    const needsHeartbeat = restart.includes(UNITS.kubelet) && !changesControlPlane(nodeState);
    const { version } = context.spec.kubernetes;
    // The new agent must report its status even if the old one did not.
    const syncedControllers = baseline.syncedControllers ?? [];
    await passHealthGate(run, context, nodeState, { ...baseline, syncedControllers }, { version, needsHeartbeat });
  } catch (error) {
    run.signal.throwIfAborted();
    const outcome = await rollBack(run, update, baseline);
    const advice = (error instanceof HawserError && error.fix) || "Correct the cluster file, then run again.";
    throw new HawserError(getErrorMessage(error), {
      fix: `${outcome} ${advice}`,
      code: "node-update-failed",
      cause: error,
    });
  }
  await returnToService(run, name);
}

async function returnToService(run: Run, nodeName: string): Promise<void> {
  await uncordonNode(run, nodeName);
  await run.host(nodeName).call("markInterrupted", { interrupted: false });
  await run.host(nodeName).call("discardCheckpoint");
}

async function applyChanges(run: Run, { context, nodeState, phaseLock }: NodeUpdate): Promise<void> {
  const { rest } = partitionHostDiff(nodeState);
  if (!isEnrolled(nodeState, context)) {
    const memberConfig = nodeState.node.controlPlane ? { applied: buildAppliedRecord("start", context) } : undefined;
    await enrollNode(run, context.blueprint, nodeState.node, memberConfig);
  }
  if (nodeState.node.controlPlane) {
    await phaseLock.take("replace", () => replaceControlPlane(run, context, nodeState));
  } else {
    await installHostDiff(run, nodeState, rest);
    await run.host(nodeState.node.name).call("startUnits", { units: nodeState.desired.units });
  }
  await fetchImages(run, nodeState, rest.images);
}

async function replaceControlPlane(
  run: Run,
  { nodeStates, spec }: PlanContext,
  nodeState: ReachableNodeState,
): Promise<void> {
  const { node, desired, diff, live } = nodeState;
  const host = run.host(node.name);
  const newKubelet = !runsVersion(live, spec.kubernetes.version);
  await installHostDiff(run, nodeState, partitionHostDiff(nodeState).rest);
  if (diff.restart.includes(CONTROL_PLANE)) await host.call("generateControlPlane");
  const isHighlyAvailable = nodeStates.filter((other) => other.node.controlPlane && !isNew(other)).length >= 3;
  if (
    isHighlyAvailable &&
    isEtcdVoter(nodeState) &&
    (newKubelet || (await host.call("listChangedComponents")).includes("etcd"))
  ) {
    const member = { name: node.name, peerUrl: getPeerUrl(node.primaryAddress) };
    await run.controlPlane(node.name).call("checkQuorumWithout", { ...member, isPermanent: false });
  }
  await host.call("replaceComponents", {
    timeoutSeconds: spec.upgrade.timeoutSeconds,
    units: desired.units,
    newKubelet,
  });
}

/**
 * Returns a description of the outcome. A node that is still unhealthy stays out of service, and the next run starts
 * with it.
 */
async function rollBack(run: Run, { context, nodeState, phaseLock }: NodeUpdate, baseline: Baseline): Promise<string> {
  const { name } = nodeState.node;
  run.note(`${name} has failed with the change, and is being rolled back.`);
  const request = { timeoutSeconds: context.spec.upgrade.timeoutSeconds };
  try {
    await phaseLock.take("replace", () => run.host(name).call("restoreCheckpoint", request));
    await passHealthGate(run, context, nodeState, baseline, { needsHeartbeat: true });
    await returnToService(run, name);
    return `${name} is rolled back, and is healthy.`;
  } catch (error) {
    run.signal.throwIfAborted();
    return `${name} is not healthy after its rollback either: ${getErrorMessage(error)}\n  \`hawser check\` looks for the cause.`;
  }
}
