/** Preconditions for removing and replacing nodes. Pure. */
import type { V1Node } from "@kubernetes/client-node";
import { belongsToCluster } from "../../inventory/identity.ts";
import { isControlPlane, type ObservedState } from "../../inventory/observe.ts";
import { getNotReadyReason, getObjectName } from "../../kube/nodes.ts";
import type { NodeSpec, Spec } from "../../spec/index.ts";
import type { Identity } from "../../state/host-record.ts";
import { HawserError } from "../../util/errors.ts";
import { computeBudget } from "../budget.ts";
import type { Requests } from "../requests.ts";
import { isIgnored } from "../schedule.ts";

const findLiveNode = (name: string, { cluster }: ObservedState): V1Node | undefined =>
  cluster?.nodes.find((node) => getObjectName(node) === name);
const isReady = (name: string, observed: ObservedState): boolean => !getNotReadyReason(findLiveNode(name, observed));

/** A drain needs no login to the node. A rebuilt host has no pods, although its Node stays Ready for a while. */
export function isDrainedOnRemoval(
  name: string,
  observed: ObservedState,
  identity: Identity | undefined,
  { replace }: Requests,
): boolean {
  return isReady(name, observed) && (!replace?.includes(name) || belongsToCluster(observed.states.get(name), identity));
}

/** Returns the node's old address if the spec now points to another machine, which does not have that address. */
export function findAbandonedAddress(
  name: string,
  { applied, states }: ObservedState,
  identity: Identity | undefined,
): string | undefined {
  const [state, [address] = []] = [states.get(name), applied?.nodes[name]?.facts.addresses];
  const hasAddress = state?.machine.links.some(({ addresses }) =>
    addresses.some((cidr) => cidr.startsWith(`${address}/`)),
  );
  return hasAddress || belongsToCluster(state, identity) ? undefined : address;
}

export function checkMembership(
  spec: Spec,
  observed: ObservedState,
  identity: Identity | undefined,
  requests: Requests,
): HawserError[] {
  const { replace = [], limit, stageOnly } = requests;
  const nodeFailures = replace.flatMap((name) => {
    const buildFailures = (reason: string, fix: string): HawserError[] => [
      new HawserError(`--replace ${name}: ${reason}`, { fix }),
    ];
    if (stageOnly || (limit && !limit.includes(name))) {
      const flag = stageOnly ? "--stage-only" : "--limit";
      return buildFailures(`${flag} would prevent the node from rejoining`, `Run without ${flag}.`);
    }
    const address = findAbandonedAddress(name, observed, identity);
    if (!address || !isReady(name, observed)) return [];
    return buildFailures(
      `the old machine at ${address} still reports as this node`,
      `Check the address. To move the node, take it out with \`hawser up --remove ${name}\` and then add the new host.`,
    );
  });
  return [
    ...nodeFailures,
    ...checkReplacementBudget(spec, observed, identity, replace),
    ...checkEtcdJoin(spec, observed, replace),
  ];
}

/** All replaced nodes are removed before any rejoins, so the healthy ones among them must fit the budget together. */
function checkReplacementBudget(
  spec: Spec,
  observed: ObservedState,
  identity: Identity | undefined,
  replace: string[],
): HawserError[] {
  const isHealthy = (node: NodeSpec): boolean => {
    const state = observed.states.get(node.name);
    const isFailing = isControlPlane(node) && state?.controlPlane.failing.length;
    return belongsToCluster(state, identity) && isReady(node.name, observed) && !isFailing;
  };
  return (["worker", "control-plane"] as const).flatMap((role) => {
    const counted = spec.nodes.filter((node) => {
      const live = findLiveNode(node.name, observed);
      return live && node.roles.includes(role) && !isIgnored({ node, live });
    });
    const leaving = counted.filter((node) => replace.includes(node.name) && isHealthy(node));
    const down = counted.map(({ name }) => name).filter((name) => !isReady(name, observed));
    const { spare, explanation } = computeBudget(spec.upgrade, role, counted.length, down);
    if (leaving.length <= spare) return [];
    const names = leaving.map(({ name }) => name).join(", ");
    const fix = "Nothing was changed. Replace fewer at a time, those that are down first, or raise the budget.";
    return [new HawserError(`cannot replace ${names}: ${explanation}`, { fix })];
  });
}

/** etcd accepts no new member, not even a learner, while an existing member is unreachable. */
function checkEtcdJoin({ nodes }: Spec, observed: ObservedState, replace: string[]): HawserError[] {
  const names = nodes.filter(isControlPlane).map(({ name }) => name);
  const joining = names.find(
    (name) => replace.includes(name) || observed.states.get(name)?.controlPlane.hasEtcdData === false,
  );
  const unreachable = names.find((name) => observed.failures.has(name) && !isReady(name, observed));
  if (!joining || !unreachable || !observed.cluster) return [];
  const fix = `Make ${unreachable} reachable, or remove it from the file and add --remove ${unreachable}.`;
  return [new HawserError(`cannot add etcd member ${joining}: member ${unreachable} is unreachable`, { fix })];
}
