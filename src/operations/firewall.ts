import { reconcileAws } from "../aws/index.ts";
import { buildSecurityGroups, type SecurityGroup } from "../aws/security-groups.ts";
import type { AwsResult } from "../aws/types.ts";
import { listFlows } from "../blueprint/compile.ts";
import { compileFirewalls } from "../blueprint/host-firewall.ts";
import { createPlan, type Plan } from "../execute/describe-plan.ts";
import { type ClusterLock, withClusterLock } from "../execute/lock.ts";
import { type Run, withRun } from "../execute/run.ts";
import { planHostFirewallSteps } from "../execute/steps/firewall.ts";
import type { Step } from "../execute/steps/step.ts";
import { type Flow, isIn } from "../firewall/flow.ts";
import { formatRuleset } from "../firewall/ruleset.ts";
import { collectFacts } from "../inventory/facts.ts";
import { ClusterObserver } from "../inventory/observe.ts";
import { listChanges } from "../plan/diff/effects.ts";
import { checkOmittedProtections } from "../plan/preconditions/omissions.ts";
import type { Spec } from "../spec/index.ts";
import { combineErrors, HawserError, UsageError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { planSecurityGroups, withSecurityGroups } from "./security-groups.ts";

/** Placeholder for the VPC's ranges, which require an EC2 query. It is reserved for documentation. */
const PLACEHOLDER_VPC_CIDR = "233.252.0.0/24";

export interface FirewallRules {
  flows: Flow[];
  /** Empty without `aws`. */
  securityGroups: SecurityGroup[];
  /** A Linux node's nftables ruleset, with the addresses in the file, and without the hosts' own networks. */
  rulesetOf(node: string): string;
}

/** The rules, from the file alone. */
export function firewallRules(spec: Spec): FirewallRules {
  const { policyOf, listed } = compileFirewalls(spec, {});
  const controlPlaneAddresses = spec.nodes.flatMap((node) =>
    isIn("control-planes", node) ? node.internalAddress : [],
  );
  const groups = spec.aws ? buildSecurityGroups(spec, { ranges: [PLACEHOLDER_VPC_CIDR], controlPlaneAddresses }) : [];
  return {
    flows: listFlows(spec),
    securityGroups: groups.map((group) => ({
      ...group,
      rules: group.rules.map((rule) => (rule.source === PLACEHOLDER_VPC_CIDR ? { ...rule, source: "the VPC" } : rule)),
    })),
    rulesetOf(name) {
      const node = spec.nodes.find((node) => node.name === name && node.os !== "windows");
      if (!node) throw new UsageError(`The file has no Linux node named ${name}.`);
      const nodeWithoutAddress = spec.nodes.find(({ internalAddress }) => internalAddress.length === 0);
      if (nodeWithoutAddress) {
        throw new UsageError(
          `The file does not specify the IP address of ${nodeWithoutAddress.name}, which the ruleset must allow.`,
          {
            fix: "Set its internalAddress, or use --plan, which queries the hosts.",
          },
        );
      }
      return formatRuleset(policyOf(node), listed, [node.ssh.port ?? 22]);
    },
  };
}

export interface FirewallOptions extends RunOptions {
  /** Report the changes without applying them. */
  dryRun?: boolean;
  only?: "hosts" | "aws";
  /** Nodes that have left the file, whose instances are to lose the security groups. */
  remove?: string[];
}

/** Applies the host firewall and the security groups, and nothing else. The hosts need not be a Hawser-managed cluster. */
export async function applyFirewall(spec: Spec, options: FirewallOptions = {}): Promise<AwsResult> {
  if (options.only === "aws") return reconcileAws(spec, ["open", "close"], { ...options, leaving: options.remove });
  const awsSpec = options.only === "hosts" ? { ...spec, aws: undefined } : spec;
  const planChanges = (run: Run): Promise<Plan> =>
    planHostSteps(run, new ClusterObserver(run.connections)).then((steps) =>
      planSecurityGroups(awsSpec, options, createPlan({ changes: listChanges(steps) })),
    );
  const applyChanges = (run: Run, lock: ClusterLock): Promise<Plan> =>
    withSecurityGroups(awsSpec, lock, options, async (approve) => {
      const steps = await planHostSteps(run, lock.observer);
      const plan = createPlan({ changes: listChanges(steps) });
      await approve(plan);
      await lock.runSteps(steps);
      return plan;
    });
  const { changes, notes } = await (options.dryRun
    ? withRun(spec, options, planChanges)
    : withClusterLock(spec, options, applyChanges));
  return { changes, notes };
}

async function planHostSteps(run: Run, observer: ClusterObserver): Promise<Step[]> {
  const observed = await observer.add(run.writtenSpec.nodes);
  const { spec } = run.resolve(observed);
  const problems = [...observed.failures].map(([name, failure]) => withErrorContext(name, failure));
  for (const [name, { record, firewall }] of observed.states) {
    const owner = record?.cluster?.name ?? firewall?.confirmed?.policy.cluster ?? spec.name;
    if (owner !== spec.name)
      problems.push(new HawserError(`${name} belongs to the cluster ${owner}`, { fix: "Check its address." }));
  }
  problems.push(...checkOmittedProtections(run.writtenSpec, observed.applied?.spec));
  if (problems.length > 0) throw combineErrors(problems);
  const { hosts } = collectFacts(spec, observed, run.connections.artifactProvider.localSources);
  return planHostFirewallSteps({ spec, observed, hosts, requests: {} });
}
