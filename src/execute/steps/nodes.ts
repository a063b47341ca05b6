import type { V1Node } from "@kubernetes/client-node";
import { differenceWith, isEqual, partition } from "es-toolkit";
import pLimit from "p-limit";
import { requestToken } from "../../agent/token.ts";
import { AGENT_ACCOUNTS } from "../../blueprint/components/agent.ts";
import { hasStatus } from "../../kube/client.ts";
import { getObjectName, hasReported, trimNode } from "../../kube/nodes.ts";
import type { PlanContext } from "../../plan/context.ts";
import { formatTextDiff } from "../../plan/diff/effects.ts";
import { RENEW_WITHIN_MS } from "../../plan/diff/hosts.ts";
import {
  type AnyNode,
  buildDesiredSettings,
  buildNodeObject,
  buildNodePatch,
  getNodeSettings,
  hasNodeDiff,
} from "../../plan/diff/nodes.ts";
import { isNew, isUnmanaged } from "../../plan/node-phase.ts";
import { isWithinLimit, type NodeState } from "../../plan/schedule.ts";
import type { Spec } from "../../spec/index.ts";
import type { Effect } from "../../util/change.ts";
import { HawserError } from "../../util/errors.ts";
import { toYaml } from "../../util/formats.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { type Step, stepsIf } from "./step.ts";

const NODES_PATH = "/api/v1/nodes";

/** All nodes except the new hosts that --limit defers. */
export function listPresentNodes({ nodeStates, schedule }: PlanContext): NodeState[] {
  const skipped = new Set(schedule.skipped.map(({ node }) => node));
  return nodeStates.filter((nodeState) => !isNew(nodeState) || !skipped.has(nodeState.node.name));
}

type Registration = Pick<NodeState, "live" | "state"> & { node: AnyNode };

/** Windows Nodes are created before the hosts join, so that their subnets, taints and allowlist entries exist. */
function listWindowsRegistrations({ blueprint, observed }: PlanContext): Registration[] {
  const live = new Map(observed.cluster?.nodes.map((node) => [getObjectName(node), node]));
  return blueprint.windows.map((node) => ({ node, live: live.get(node.name) }));
}

function listChangedNodes(context: PlanContext): Registration[] {
  return [...listPresentNodes(context), ...listWindowsRegistrations(context)].filter(({ node, live }) =>
    hasNodeDiff(context.spec, node, live),
  );
}

/** The nodes whose Node differs from the spec, and that --limit defers. */
export function listDeferredNodes(context: PlanContext): string[] {
  const names = listChangedNodes(context).map(({ node }) => node.name);
  return names.filter((name) => !isWithinLimit(context.requests, name));
}

export function planNodeSteps(context: PlanContext): Step[] {
  const { spec, requests } = context;
  const changed = listChangedNodes(context).filter(({ node }) => isWithinLimit(requests, node.name));
  const rolled = new Set(context.schedule.rolling.map(({ node }) => node.name));
  // The managed label terminates the pods that run the balancer and the agent on a manually joined node.
  const [adopted, others] = partition(
    changed,
    (nodeState) => isUnmanaged(nodeState) && rolled.has(nodeState.node.name),
  );
  return [
    ...stepsIf(others.length > 0, {
      name: "nodes",
      after: ["enroll", "api", "forget"],
      effects: others.map((nodeState) => buildNodeEffect(spec, nodeState)),
      run: (run) => registerNodes(run, others),
    }),
    ...adopted.map(
      (nodeState): Step => ({
        name: "adopt-node",
        node: nodeState.node.name,
        after: [`roll-control-plane:${nodeState.node.name}`, `roll-worker:${nodeState.node.name}`],
        effects: [buildNodeEffect(spec, nodeState)],
        run: (run) => registerNodes(run, [nodeState]),
      }),
    ),
  ];
}

function buildNodeEffect(spec: Spec, { node, live }: Registration): Effect {
  const [before, after] = [getNodeSettings(live), buildDesiredSettings(spec, node, live)];
  const addedTaints = differenceWith(after.taints, before.taints, isEqual);
  return {
    action: live ? "update" : "create",
    target: `Node/${node.name}`,
    node: node.name,
    diff: formatTextDiff(live && toYaml(before), toYaml(after)),
    impact: hasReported(live) && addedTaints.some(({ effect }) => effect === "NoExecute") ? "evict" : "none",
  };
}

async function registerNodes(run: Run, registrations: Registration[]): Promise<void> {
  const { items } = await run.kube.listing(NODES_PATH, trimNode);
  const subnetOwners = new Map(
    items.flatMap((live) => live.spec?.podCIDRs?.map((subnet) => [subnet, getObjectName(live)] as const) ?? []),
  );
  await pLimit(16).map(registrations, (nodeState) => registerNode(run, nodeState, subnetOwners));
}

async function registerNode(
  { kube, spec, signal }: Run,
  { node, state }: Registration,
  subnetOwners: Map<string, string>,
): Promise<void> {
  const conflicting = node.podCidrs
    .map((subnet) => subnetOwners.get(subnet))
    .find((owner) => owner && owner !== node.name);
  if (conflicting)
    throw new HawserError(`${conflicting} was concurrently assigned the pod subnet planned for ${node.name}`, {
      fix: "Run again.",
    });
  const fatal = (error: unknown): boolean => !hasStatus(error, 409);
  await waitFor(`Node ${node.name} to be written`, { timeoutSeconds: 30, signal, fatal }, async () => {
    const live = await kube.get<V1Node>(`${NODES_PATH}/${node.name}`);
    if (!live) await kube.create(NODES_PATH, buildNodeObject(spec, node, state?.machine));
    else if (hasNodeDiff(spec, node, live))
      await kube.patch(`${NODES_PATH}/${node.name}`, buildNodePatch(spec, node, live));
  });
}

/** Runs after all Nodes exist: an agent that listed only some of them would drop its other peers. */
export function planTokenSteps(context: PlanContext): Step[] {
  const { issuer } = context.stagedChanges;
  return listPresentNodes(context).flatMap(({ node, state, live }) => {
    const token = state?.token;
    const isValid =
      token &&
      token.nodeUid === live?.metadata?.uid &&
      token.expires - context.now > Math.min(RENEW_WITHIN_MS, (token.expires - token.issued) / 4);
    const hasOldIssuer = issuer?.stage === "switch" && token?.issuer !== issuer.active;
    return stepsIf(state && (!isValid || hasOldIssuer) && isWithinLimit(context.requests, node.name), {
      name: "token",
      node: node.name,
      after: [
        ...(["enroll", "api", "nodes"] as const),
        ...(context.observed.applied?.established ? [] : ["objects" as const]),
        ...(hasOldIssuer ? ["roll-control-plane" as const] : []),
      ],
      effects: [{ action: "create", target: "the agent's token" }],
      async run(run) {
        const account = node.controlPlane ? AGENT_ACCOUNTS.controlPlane : AGENT_ACCOUNTS.worker;
        await run.host(node.name).call("installToken", { token: await requestToken(run.kube, account, node.name) });
      },
    });
  });
}
