/** Orders a run's AWS changes relative to its host changes. */

import { reconcileAws, withAws } from "../aws/index.ts";
import type { AwsOptions } from "../aws/types.ts";
import { type Approve, createPlan, type Plan } from "../execute/describe-plan.ts";
import type { ClusterLock } from "../execute/lock.ts";
import type { Requests } from "../plan/requests.ts";
import type { IngressRule, Spec } from "../spec/index.ts";
import { UnreachableError } from "../ssh/errors.ts";

interface SecurityGroupOptions extends Requests, AwsOptions {
  approve?: Approve;
}

function getAwsOptions(options: SecurityGroupOptions): AwsOptions {
  return { ...options, leaving: [...(options.remove ?? []), ...(options.replace ?? [])] };
}

/** Rules are revoked only once no node can need them. */
function coversAllNodes({ skipped }: Plan, { limit, stageOnly }: Requests): boolean {
  return skipped.length === 0 && !limit && !stageOnly;
}

/** `plan` with what would change in AWS. */
export async function planSecurityGroups(spec: Spec, options: SecurityGroupOptions, plan: Plan): Promise<Plan> {
  const dryRun = { ...getAwsOptions(options), dryRun: true };
  const [opened, closed] = await Promise.all([
    reconcileAws(spec, ["open"], dryRun),
    reconcileAws(spec, coversAllNodes(plan, options) ? ["close"] : [], dryRun),
  ]);
  return withAws(opened, plan, closed);
}

/** Rules are added once `applyChanges` has had its first plan approved, under the lock, and revoked once it has ended. */
export async function withSecurityGroups(
  spec: Spec,
  lock: ClusterLock,
  options: SecurityGroupOptions,
  applyChanges: (approve: Approve) => Promise<Plan>,
): Promise<Plan> {
  let opened = createPlan();
  let isOpen = false;
  const openRules = async (plan: Plan): Promise<void> => {
    await options.approve?.(plan);
    opened = withAws(await reconcileAws(spec, ["open"], getAwsOptions(options)), opened);
  };
  if (await needsGroupsForSsh(spec, lock)) {
    await openRules(createPlan(await reconcileAws(spec, ["open"], { ...getAwsOptions(options), dryRun: true })));
    lock.observer.forgetFailures();
  }
  const result = await applyChanges(async (plan) => {
    lock.checkMajority();
    await (isOpen ? options.approve?.(plan) : openRules(await planSecurityGroups(spec, options, plan)));
    isOpen = true;
  });
  const closed = await reconcileAws(spec, coversAllNodes(result, options) ? ["close"] : [], getAwsOptions(options));
  return withAws(opened, result, closed);
}

/** A host that SSH reaches only through the cluster's groups can be neither observed nor locked until it has them. */
async function needsGroupsForSsh(spec: Spec, lock: ClusterLock): Promise<boolean> {
  const { additionalNodeIngressRules, additionalControlPlaneIngressRules } = spec.firewall;
  const allowsSsh = ({ protocol, fromPort = 0, toPort = fromPort }: IngressRule): boolean =>
    protocol === "-1" ||
    (protocol === "tcp" && spec.nodes.some(({ ssh: { port = 22 } }) => fromPort <= port && port <= toPort));
  if (!spec.aws || ![...additionalNodeIngressRules, ...additionalControlPlaneIngressRules].some(allowsSsh))
    return false;
  const { failures } = await lock.observer.observe(spec.nodes);
  return [...failures.values()].some((failure) => failure instanceof UnreachableError);
}
