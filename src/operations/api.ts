import { type Run, withRun } from "../execute/run.ts";
import { belongsToCluster, resolveClusterIdentity } from "../inventory/identity.ts";
import { ClusterObserver, getListedStates, isControlPlane, type ObservedState } from "../inventory/observe.ts";
import type { Kube } from "../kube/client.ts";
import { findEtcdProblems } from "../plan/preconditions/etcd.ts";
import { COMPONENTS } from "../protocol/rpc.ts";
import type { NodeSpec, Spec } from "../spec/index.ts";
import { combineErrors, HawserError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";

/** Records in `run.pkiHolders` the control planes that hold the cluster PKI, healthy ones first. */
export function selectPkiHolders(run: Run, observed: ObservedState, except: string[] = []): void {
  const states = getListedStates(run.spec, observed);
  const identity = resolveClusterIdentity(run.spec.name, { states });
  const holders = [...states].filter(
    ([name, state]) => belongsToCluster(state, identity) && state.controlPlane.hasPki && !except.includes(name),
  );
  // A snapshot is taken on the first, which must not be one that holds the wrong data.
  const suspects = new Set(findEtcdProblems(observed).map(({ node }) => node));
  const getRank = ([name, { controlPlane }]: (typeof holders)[number]): number =>
    controlPlane.failing.length + (suspects.has(name) ? COMPONENTS.length + 1 : 0);
  holders.sort((a, b) => getRank(a) - getRank(b));
  run.pkiHolders.clear();
  for (const [name] of holders) run.pkiHolders.add(name);
}

/** Observes `nodes` of a cluster that must exist, without taking its lock. */
export async function observeExistingCluster(
  run: Run,
  nodes: NodeSpec[] = run.spec.nodes.filter(isControlPlane),
): Promise<ObservedState> {
  const observed = await new ClusterObserver(run.connections).add(nodes);
  selectPkiHolders(run, observed);
  run.resolve(observed);
  if (run.pkiHolders.size > 0) return observed;
  if (observed.failures.size > 0)
    throw combineErrors([...observed.failures].map(([name, failure]) => withErrorContext(name, failure)));
  throw new HawserError(`The cluster ${run.spec.name} does not exist yet.`, {
    fix: "Create it with `hawser up`.",
    code: "cluster-not-found",
  });
}

/** Calls `use` with an API client that connects over SSH only. */
export function withApi<T>(spec: Spec, options: RunOptions, use: (kube: Kube) => Promise<T>): Promise<T> {
  return withRun(spec, options, async (run) => {
    await observeExistingCluster(run);
    return use(run.kube);
  });
}
