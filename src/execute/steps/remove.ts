import type { V1Node, V1Pod } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { belongsToCluster } from "../../inventory/identity.ts";
import { withQuery } from "../../kube/client.ts";
import { getObjectName } from "../../kube/nodes.ts";
import type { PlanContext } from "../../plan/context.ts";
import { findAbandonedAddress, isDrainedOnRemoval } from "../../plan/preconditions/membership.ts";
import { UNITS } from "../../protocol/paths.ts";
import { replaceHostKey } from "../../ssh/known-hosts.ts";
import type { Identity } from "../../state/host-record.ts";
import type { Effect } from "../../util/change.ts";
import { HawserError } from "../../util/errors.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { buildDrainEffect, cordonAndDrain } from "./cordon.ts";
import { getPeerUrl } from "./enroll.ts";
import { releaseAddresses } from "./floating-addresses.ts";
import type { Step } from "./step.ts";

/** Sequential, so that each quorum check and each drain sees the result of the previous removal. */
const concurrencyGroup = { name: "removals", width: 1 };

export function planRemovalSteps(context: PlanContext): Step[] {
  const { remove = [], replace = [] } = context.requests;
  const { applied, states, cluster } = context.observed;
  const lost = applied?.lost ?? [];
  // The command of a finished removal may be repeated.
  const isPresent = (name: string): unknown =>
    applied?.nodes[name] || cluster?.nodes.some((node) => getObjectName(node) === name);
  return [
    // A replaced node is removed first, and then joins as a new node.
    ...replace.map((name) => buildRemovalStep(context, name, { name: "retire", after: ["snapshot"] })),
    ...remove.filter(isPresent).map((name) => {
      // While a member is down, etcd accepts no new member and tolerates the loss of no other.
      const isUnreachableMember = applied?.nodes[name]?.controlPlane && !states.has(name);
      const stepFields: Pick<Step, "name" | "after"> = isUnreachableMember
        ? { name: "retire", after: ["snapshot"] }
        : { name: "remove", after: ["ready", "addons"] };
      return buildRemovalStep(context, name, { ...stepFields, title: "remove the node" });
    }),
    ...lost.map(
      (name): Step => ({
        name: "forget",
        node: name,
        after: ["enroll", "api"],
        effects: [{ action: "delete", target: `Node/${name}`, impact: "delete" }],
        run: (run) => deleteNode(run, name),
      }),
    ),
  ];
}

function buildRemovalStep(
  { observed, identity, spec, requests }: PlanContext,
  name: string,
  stepFields: Pick<Step, "name" | "title" | "after">,
): Step {
  const state = observed.states.get(name);
  const recorded = observed.applied?.nodes[name];
  const replacement = spec.nodes.find((node) => node.name === name);
  // The address may now belong to another machine.
  const shouldWipe =
    Boolean(state?.record) &&
    (belongsToCluster(state, identity) ? state?.record?.node?.name === name : !state?.kubernetesMarkerPath);
  const isServingApi =
    state?.activeUnits.includes(UNITS.kubelet) && !state.controlPlane.failing.includes("kube-apiserver");
  const shouldDrain = isDrainedOnRemoval(name, observed, identity, requests);
  const abandonedAddress = findAbandonedAddress(name, observed, identity);
  return {
    ...stepFields,
    node: name,
    concurrencyGroup,
    effects: [
      ...(shouldDrain ? [buildDrainEffect(name)] : []),
      ...[
        ...(recorded?.controlPlane ? [`the etcd member ${name}`] : []),
        `Node/${name}`,
        ...(shouldWipe ? [`all that Hawser put on ${name}`] : []),
      ].map((target): Effect => ({ action: "delete", target, impact: "delete" })),
    ],
    async run(run: Run) {
      if (replacement && belongsToCluster(state, identity) && !shouldWipe) {
        throw new HawserError(`this host is the node ${state?.record?.node?.name}`, { fix: "Check its address." });
      }
      const member = recorded?.controlPlane && { name, peerUrl: getPeerUrl(recorded.facts.addresses[0] ?? "") };
      if (member) await run.controlPlane().call("checkQuorumWithout", { ...member, isPermanent: true });
      if (shouldWipe) await releaseAddresses(run, name, state);
      if (shouldDrain) await drainWhileAlive(run, name);
      // Clients must leave the API server before it loses its etcd. etcd runs until the member is removed.
      if (member && shouldWipe && isServingApi)
        await run.host(name).call("stopComponents", { components: ["kube-apiserver"] });
      if (member) await run.controlPlane().call("removeEtcdMember", member);
      await deleteNode(run, name);
      if (shouldWipe) await wipeHost(run, name, { cluster: state?.record?.cluster, keepAgent: Boolean(replacement) });
      else if (!replacement) {
        run.note(
          `${name} is out of the cluster, but was not wiped: ${state ? "another machine has its address" : "the host is unreachable"}. Wipe it before it is used again.`,
        );
      }
      if (replacement && abandonedAddress)
        run.note(`The old ${name} at ${abandonedAddress} was not wiped. Keep it off until it is.`);
      if (!replacement) return;
      await replaceHostKey(run.connections.ssh, replacement);
      const others = [...observed.states.keys()].filter((other) => !requests.replace?.includes(other));
      // An agent that is down does not update its allowlist, and so still allows the address.
      await Promise.allSettled(others.map((other) => run.host(other).call("awaitDeparture", { node: name })));
    },
  };
}

/** A Node stays Ready for a while after its host fails, and its pods would never finish terminating. */
async function drainWhileAlive(run: Run, name: string): Promise<void> {
  const controller = new AbortController();
  const signal = AbortSignal.any([run.signal, controller.signal]);
  const unreachable = waitFor(
    `${name} to stop reporting`,
    { timeoutSeconds: Number.POSITIVE_INFINITY, signal },
    async () => {
      const node = await run.kube.get<V1Node>(`/api/v1/nodes/${name}`);
      const ready = node?.status?.conditions?.find(({ type }) => type === "Ready");
      if (ready?.status !== "Unknown") throw new Error(`the kubelet on ${name} still reports`);
    },
  );
  await Promise.race([cordonAndDrain(run, name), unreachable]).finally(() => controller.abort());
}

/** Also deletes the node's pods, which would otherwise count as running for another minute. */
async function deleteNode({ kube }: Run, name: string): Promise<void> {
  await kube.remove(`/api/v1/nodes/${name}`);
  const pods = await kube.list<V1Pod>(withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${name}` }));
  await pLimit(8).map(pods, ({ metadata }) =>
    kube.remove(`/api/v1/namespaces/${metadata?.namespace}/pods/${metadata?.name}`, { gracePeriodSeconds: 0 }),
  );
}

export async function wipeHost(
  run: Run,
  name: string,
  input: { cluster?: Identity; keepAgent?: boolean },
): Promise<void> {
  const { kept } = await run.host(name).call("reset", input);
  for (const path of kept)
    run.note(`${name}: ${path} is still mounted or was not made by Kubernetes, and was left as it is.`);
}
