import { omit, once } from "es-toolkit";
import { isUnprovisioned } from "../../diagnostics/nodes.ts";
import { getOperatorName, isControlPlane, type ObservedState } from "../../inventory/observe.ts";
import { createFileBlob, uploadBlob } from "../../inventory/upload.ts";
import type { PlanContext } from "../../plan/context.ts";
import { isNew } from "../../plan/node-phase.ts";
import type { ReachableNodeState } from "../../plan/schedule.ts";
import type { Spec } from "../../spec/index.ts";
import { replaceHostKey } from "../../ssh/known-hosts.ts";
import type { Applied } from "../../state/applied.ts";
import type { Backup } from "../../state/backup/format.ts";
import { combineErrors, HawserError, withErrorContext } from "../../util/errors.ts";
import type { Run } from "../run.ts";
import { planPreflightSteps } from "./checks.ts";
import { buildEnrollment, buildInitialCluster, getPeerUrl } from "./enroll.ts";
import { planFirewallSteps } from "./firewall.ts";
import { planPrepareSteps } from "./prepare.ts";
import { buildRecordedNodes } from "./record.ts";
import { getStepTitle, type Step, stepsIf } from "./step.ts";

export interface RestoreContext
  extends Pick<PlanContext, "spec" | "retained" | "observed" | "blueprint" | "nodeStates" | "requests"> {
  backup: Backup;
  archive: string;
  known: Applied;
  destroyed: string[];
}

/** Returns one step for each of `nodes`, which starts once the stage `after` has completed on all nodes. */
function planStageSteps(
  nodes: string[],
  step: Pick<Step, "name" | "after">,
  runOnNode: (run: Run, node: string) => Promise<unknown>,
): Step[] {
  return nodes.map((node) => ({
    ...step,
    node,
    effects: [{ action: "run", target: getStepTitle(step), impact: step.name === "unpack" ? "none" : "restart" }],
    run: (run) => runOnNode(run, node),
  }));
}

/**
 * Stages the new data on all control planes, and stops nothing. After the last stage, any `up` finishes the restore.
 */
export function planRestorePreparation(context: RestoreContext): Step[] {
  const { spec, retained, blueprint, nodeStates, backup, archive, known, destroyed } = context;
  const controlPlanes = nodeStates.flatMap(({ state, diff, ...nodeState }): ReachableNodeState[] =>
    nodeState.node.controlPlane && state && diff ? [{ ...nodeState, state, diff }] : [],
  );
  const etcd = buildInitialCluster(spec, controlPlanes);
  const applied: Applied = {
    ...backup.applied,
    serial: Math.max(known.serial, backup.applied.serial) + 1,
    ...retained,
    by: getOperatorName(),
    at: new Date().toISOString(),
    complete: false,
    nodes: buildRecordedNodes(blueprint),
    lost: Object.keys(backup.applied.nodes).filter((name) => !spec.nodes.some((node) => node.name === name)),
    kubeadm: undefined,
    stagedChanges: omit(known.stagedChanges ?? {}, ["endpoint"]),
  };
  const getArchiveBlob = once(() => createFileBlob(archive));
  const unpackBackup = async (run: Run, nodeState: ReachableNodeState): Promise<void> => {
    const host = run.host(nodeState.node.name);
    // When an upgrade is being reverted, the installed tools would write data too new for the old etcd.
    const artifacts = isNew(nodeState) ? [] : nodeState.diff.artifacts.filter(({ name }) => name === "etcd-tools");
    await host.call("installArtifacts", { artifacts });
    await uploadBlob(host, "backup", await getArchiveBlob());
    await host.call("stageRestore", {
      archive: "backup",
      fromRunningEtcd: backup.manifest.fromRunningEtcd,
      peerUrl: getPeerUrl(nodeState.node.primaryAddress),
      claim: { ...buildEnrollment(blueprint, nodeState.node, backup.pki), etcd },
      applied,
    });
  };
  const rebuilt = nodeStates.filter(({ node, state }) => state && destroyed.includes(node.name));
  return [
    ...stepsIf(rebuilt.length > 0, {
      name: "retire",
      title: "replace the keys of rebuilt hosts",
      effects: [],
      async run(run) {
        for (const { node } of rebuilt) await replaceHostKey(run.connections.ssh, node);
      },
    }),
    ...planPrepareSteps(controlPlanes, {}),
    ...planNewHostSteps(context, controlPlanes),
    ...controlPlanes.flatMap((nodeState) =>
      planStageSteps([nodeState.node.name], { name: "unpack", after: ["prepare"] }, (run) =>
        unpackBackup(run, nodeState),
      ),
    ),
    {
      name: "decide",
      after: ["retire", "unpack", "preflight", "confirm-firewall"],
      effects: [],
      run: (run) => Promise.all(controlPlanes.map(({ node }) => run.host(node.name).call("decideRestore"))),
    },
  ];
}

/** New control planes verify connectivity to each other and to the old ones while the old data is still served. */
function planNewHostSteps(context: RestoreContext, controlPlanes: ReachableNodeState[]): Step[] {
  if (!controlPlanes.some(({ state }) => isUnprovisioned(state))) return [];
  const states = new Map(controlPlanes.map(({ node, state }) => [node.name, state]));
  return [
    ...planFirewallSteps({ ...context, observed: { ...context.observed, states } }),
    ...planPreflightSteps({ ...context, nodeStates: controlPlanes, schedule: { skipped: [] } }),
  ];
}

/** Empty unless a restore is committed. Until these steps have run, some control planes may have the old data. */
export function planRestoreCompletion(spec: Spec, { states, failures }: ObservedState): Step[] {
  const names = spec.nodes.filter(isControlPlane).map(({ name }) => name);
  const restores = names.map((name) => states.get(name)?.record?.restore);
  const decided = restores.find((restore) => restore?.decided);
  if (!decided) return [];
  const problems = names.flatMap((name) => {
    if (failures.has(name)) return [withErrorContext(name, failures.get(name))];
    const { restore, etcd } = states.get(name)?.record ?? {};
    if ((restore ?? etcd)?.token === decided.token) return [];
    const fix = "Run `hawser restore` again.";
    return [new HawserError(`A restore was interrupted, and ${name} does not have its data`, { fix })];
  });
  if (problems.length > 0) throw combineErrors(problems);
  const unfinished = names.filter((_, index) => restores[index]);
  return [
    ...planStageSteps(unfinished, { name: "stop" }, (run, node) => run.host(node).call("stopForRestore")),
    ...planStageSteps(unfinished, { name: "stop-etcd", after: ["stop"] }, (run, node) =>
      run.host(node).call("stopEtcdForRestore"),
    ),
    ...planStageSteps(unfinished, { name: "swap", after: ["stop-etcd"] }, async (run, node) => {
      const oldDataPath = await run.host(node).call("swapEtcdData");
      if (oldDataPath) run.note(`${node}: the old data is kept in ${oldDataPath}.`);
    }),
    ...planStageSteps(unfinished, { name: "restored", after: ["swap"] }, (run, node) =>
      run.host(node).call("endRestore"),
    ),
  ];
}
