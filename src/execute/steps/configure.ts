import { isJoining } from "../../inventory/identity.ts";
import type { PlanContext } from "../../plan/context.ts";
import { buildHostEffects, formatTextDiff } from "../../plan/diff/effects.ts";
import { isNew } from "../../plan/node-phase.ts";
import { changesControlPlane, type ReachableNodeState } from "../../plan/schedule.ts";
import { CONTROL_PLANE, PATHS, UNITS } from "../../protocol/paths.ts";
import { CONTROLLERS } from "../../protocol/rpc.ts";
import type { EtcdStart } from "../../state/host-record.ts";
import type { Effect } from "../../util/change.ts";
import type { Run } from "../run.ts";
import { enrollNode, getPeerUrl, hasEtcdFormed, isEnrolled, selectFirstApiServer } from "./enroll.ts";
import { fetchImages, installHostDiff } from "./install.ts";
import { partitionHostDiff } from "./prepare.ts";
import { buildAppliedRecord } from "./record.ts";
import { type Step, stepsIf } from "./step.ts";

/**
 * Applies the blueprint without a rolling update to nodes that are new or broken, or whose change is not disruptive.
 */
export function planConfigureSteps(context: PlanContext): Step[] {
  // A learner left by an earlier run is first, since etcd allows one learner at a time.
  const ordered = context.schedule.direct.toSorted(
    (a, b) => Number(isEnrolled(b, context)) - Number(isEnrolled(a, context)),
  );
  return ordered.flatMap((nodeState) =>
    nodeState.node.controlPlane ? planControlPlaneSteps(context, nodeState) : planWorkerSteps(context, nodeState),
  );
}

export function buildControlPlaneEffects({ contents }: PlanContext, nodeState: ReachableNodeState): Effect[] {
  if (nodeState.diff.restart.includes(CONTROL_PLANE)) {
    if (!nodeState.state.controlPlane.generated) return [{ action: "start", target: "the control plane" }];
    const { reconfigures, write } = nodeState.diff;
    const isReconfigured = reconfigures || write.some(({ restarts }) => restarts?.includes(CONTROL_PLANE));
    const purpose = isReconfigured ? "to apply its new configuration" : "to renew its certificates";
    return [{ action: "restart", target: `the control plane, ${purpose}` }];
  }
  const getManifestText = (directory: string, name: string): string | undefined =>
    contents[nodeState.node.name]?.[`${directory}/${name}.yaml`];
  return nodeState.state.controlPlane.drifted.map((name) => ({
    action: "update",
    target: `${PATHS.manifests}/${name}.yaml`,
    diff: formatTextDiff(getManifestText(PATHS.manifests, name), getManifestText(PATHS.generated, name)),
  }));
}

function planWorkerSteps(context: PlanContext, nodeState: ReachableNodeState): Step[] {
  const { node, desired } = nodeState;
  const { rest } = partitionHostDiff(nodeState);
  // Without a local balancer to queue its requests, a kubelet would back off from the unavailable API.
  const isKubeletDeferred = isNew(nodeState) && Boolean(context.spec.kubernetes.endpoint);
  const units = desired.units.filter((unit) => !isKubeletDeferred || unit !== UNITS.kubelet);
  return [
    {
      name: "configure",
      node: node.name,
      after: ["enroll", "etcd", "roll-control-plane"],
      effects: buildHostEffects(rest, context.contents[node.name] ?? {}),
      async run(run) {
        if (!isEnrolled(nodeState, context)) await enrollNode(run, context.blueprint, node);
        await installHostDiff(run, nodeState, rest);
        await run.host(node.name).call("startUnits", { units });
        await fetchImages(run, nodeState, rest.images);
      },
    },
    ...stepsIf(isKubeletDeferred, {
      name: "join",
      node: node.name,
      after: [`configure:${node.name}`, "nodes"],
      effects: [],
      run: (run) => run.host(node.name).call("startUnits", { units: [UNITS.kubelet] }),
    }),
  ];
}

function planControlPlaneSteps(context: PlanContext, nodeState: ReachableNodeState): Step[] {
  const { node, desired, state, diff } = nodeState;
  const { rest } = partitionHostDiff(nodeState);
  const timeoutSeconds = context.spec.upgrade.timeoutSeconds;
  const needsEtcdMember = hasEtcdFormed(context) && !isEnrolled(nodeState, context) && !state.controlPlane.hasEtcdData;
  const isJoiningEtcd =
    needsEtcdMember || (isJoining(state) && (isNew(nodeState) || Boolean(context.observed.cluster)));
  const effects = [
    ...buildHostEffects(rest, context.contents[node.name] ?? {}),
    ...buildControlPlaneEffects(context, nodeState),
  ];

  const isApiServerDeferred = (selectFirstApiServer(context) ?? node.name) !== node.name;

  const configureControlPlane = async (run: Run): Promise<void> => {
    const host = run.host(node.name);
    const enrollControlPlane = (etcd?: EtcdStart): Promise<void> =>
      enrollNode(run, context.blueprint, node, { applied: buildAppliedRecord("start", context), etcd });
    if (needsEtcdMember) {
      const members = await run
        .controlPlane()
        .call("addEtcdLearner", { name: node.name, peerUrl: getPeerUrl(node.primaryAddress) });
      await enrollControlPlane({ state: "existing", members });
    } else if (!run.pkiHolders.has(node.name)) await enrollControlPlane(state.record?.etcd);
    await installHostDiff(run, nodeState, rest);
    if (diff.restart.includes(CONTROL_PLANE)) await host.call("generateControlPlane");
    // A learner's etcd serves no API server.
    await host.call("installManifests", {
      components: isJoiningEtcd || isApiServerDeferred ? ["etcd"] : ["etcd", "kube-apiserver"],
    });
    await host.call("startUnits", { units: desired.units });
    await fetchImages(run, nodeState, rest.images);
    if (isJoiningEtcd)
      await run.controlPlane(node.name).call("promoteEtcdMember", { peerUrl: getPeerUrl(node.primaryAddress) });
    if (!isApiServerDeferred) await host.call("installManifests", { components: ["kube-apiserver"] });
  };
  const configureStep: Step = isJoiningEtcd
    ? {
        name: "join-etcd",
        after: ["enroll", "nodes", "roll-control-plane"],
        concurrencyGroup: { name: "etcd", width: 1 },
        effects,
        run: configureControlPlane,
      }
    : {
        name: "configure-control-plane",
        after: ["enroll"],
        effects,
        run: configureControlPlane,
      };
  return [
    { ...configureStep, node: node.name },
    ...stepsIf(changesControlPlane(nodeState) || diff.start.includes(UNITS.kubelet), {
      name: isJoiningEtcd ? "start-joined" : "start-control-plane",
      node: node.name,
      after: [`${configureStep.name}:${node.name}`, ...(isApiServerDeferred ? (["api", "objects"] as const) : [])],
      onlyWaits: true,
      effects: [],
      async run(run) {
        const host = run.host(node.name);
        if (isApiServerDeferred) await host.call("installManifests", { components: ["kube-apiserver"] });
        await host.call("awaitComponents", { components: ["etcd", "kube-apiserver"], timeoutSeconds });
        // If started before their API server, the controllers would back off for seconds.
        await host.call("installManifests", { components: CONTROLLERS });
        await host.call("awaitComponents", { components: CONTROLLERS, timeoutSeconds });
      },
    }),
  ];
}
