import { isDeepStrictEqual } from "node:util";
import { buildPlanContext } from "../execute/build-context.ts";
import { type Approve, createPlan, describePlan, type Plan } from "../execute/describe-plan.ts";
import { type ClusterLock, withClusterLock } from "../execute/lock.ts";
import { type Run, withRun } from "../execute/run.ts";
import { planSteps } from "../execute/steps/index.ts";
import { canFinishStages } from "../execute/steps/record.ts";
import { planRestoreCompletion } from "../execute/steps/restore.ts";
import type { Step } from "../execute/steps/step.ts";
import { resolveClusterIdentity } from "../inventory/identity.ts";
import { ClusterObserver, type ObservedState } from "../inventory/observe.ts";
import { listChanges } from "../plan/diff/effects.ts";
import type { Requests } from "../plan/requests.ts";
import { hasUnfinishedStage } from "../plan/staged-changes.ts";
import type { NodeSpec, Spec } from "../spec/index.ts";
import { HawserError } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { selectPkiHolders } from "./api.ts";
import { planSecurityGroups, withSecurityGroups } from "./security-groups.ts";

/** One to finish a restore, two for an API that is down or still settling, and three for a staged change. */
const MAX_PASS_COUNT = 6;

export interface UpOptions extends RunOptions, Requests {
  /** Called before anything changes, and again before each further stage. Throw to stop the run. */
  approve?: Approve;
}

/** What `up` would do. Takes no lock, and writes nothing. */
export function plan(spec: Spec, options: RunOptions & Requests = {}): Promise<Plan> {
  return withRun(spec, options, async (run) => {
    const { plan } = await planNextPass(
      run,
      new ClusterObserver(run.connections, { newKeys: options.replace }),
      options,
    );
    return planSecurityGroups(spec, options, plan);
  });
}

/** Reconciles the cluster with the spec: creates, repairs, scales or upgrades it. */
export function up(spec: Spec, options: UpOptions = {}): Promise<Plan> {
  return withClusterLock(spec, { ...options, rebuiltNodes: options.replace }, (run, lock) =>
    withSecurityGroups(spec, lock, options, (approve) => reconcileCluster(run, lock, { ...options, approve })),
  );
}

export async function reconcileCluster(run: Run, lock: ClusterLock, options: UpOptions, pass = 1): Promise<Plan> {
  if (pass > MAX_PASS_COUNT) {
    throw new HawserError("The API server runs, but the cluster's nodes and objects cannot be read from it.", {
      fix: "See its log under /var/log/pods on a control plane, then run again.",
    });
  }
  const { steps, plan, next } = await planNextPass(run, lock.observer, options);
  await options.approve?.(plan);
  await lock.runSteps(steps);
  if (!next) return plan;
  const rest = await reconcileCluster(run, lock, { ...options, ...next }, pass + 1);
  return { ...rest, changes: [...plan.changes, ...rest.changes], disruptive: plan.disruptive || rest.disruptive };
}

interface Pass {
  steps: Step[];
  plan: Plan;
  /** Present when the rest can be planned only after these steps. It holds the requests that they have met. */
  next?: Requests;
}

async function planNextPass(run: Run, observer: ClusterObserver, requests: Requests): Promise<Pass> {
  let observed = await observer.observe(run.spec.nodes);
  const restoreSteps = planRestoreCompletion(run.spec, observed);
  if (restoreSteps.length > 0) {
    resolveClusterIdentity(run.spec.name, observed);
    const plan = createPlan({ changes: listChanges(restoreSteps) });
    return { steps: restoreSteps, plan, next: {} };
  }
  const leaving = listLeavingNodes(run.spec, observed, requests.remove ?? []);
  if (leaving.length > 0) observed = await observer.add(leaving);
  selectPkiHolders(run, observed, requests.replace);
  const context = await buildPlanContext(run, observed, requests);
  const steps = planSteps(context);
  // Whatever could not be diffed or pruned while the API was unavailable is planned in the next pass.
  const isApiUnavailable = !observed.cluster && observed.applied?.established;
  const hasNextPass =
    (isApiUnavailable || (hasUnfinishedStage(context.stagedChanges) && canFinishStages(context))) &&
    !requests.stageOnly;
  return {
    steps,
    plan: describePlan(context, steps, run.writtenSpec),
    ...(hasNextPass && { next: { renewCertificates: false, replace: [] } }),
  };
}

/** Addresses come from the applied spec. A node that used the cluster-wide `ssh` settings uses the current `spec.ssh`. */
export function listLeavingNodes(spec: Spec, { applied }: ObservedState, names: string[]): NodeSpec[] {
  const listed = new Set(spec.nodes.map(({ name }) => name));
  return (applied?.spec.nodes ?? [])
    .filter(({ name }) => names.includes(name) && !listed.has(name))
    .map((node) => (isDeepStrictEqual(node.ssh, applied?.spec.ssh) ? { ...node, ssh: spec.ssh } : node));
}
