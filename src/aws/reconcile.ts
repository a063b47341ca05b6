import { countBy, minBy } from "es-toolkit";
import pLimit from "p-limit";
import { isIn } from "../firewall/flow.ts";
import type { Spec } from "../spec/index.ts";
import { getFamily, isCidr } from "../util/address.ts";
import type { Change } from "../util/change.ts";
import { combineErrors, formatError, HawserError } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { runGraph } from "../util/task-graph.ts";
import { waitFor } from "../util/wait.ts";
import { type Account, readAccount, requireInstances } from "./account.ts";
import { Ec2, Ec2Error } from "./ec2.ts";
import { planGroupAdditions, planGroupDeletions, planGroupRevocations } from "./groups.ts";
import {
  listFormerNodes,
  listUnmanagedInstances,
  planAttachments,
  planDetachments,
  planInterfaceReleases,
  requireRoutableNodes,
} from "./interfaces.ts";
import { buildSecurityGroups, type SecurityGroup } from "./security-groups.ts";
import type { AwsOptions, AwsResult, Phase } from "./types.ts";
import type { Write } from "./write.ts";

const WRITE_CONCURRENCY = 4;
const CONVERGENCE_TIMEOUT_SECONDS = 120;
const DEFAULT_RULE_QUOTA = 60;

/** Each means that what was read is out of date: EC2 is eventually consistent, and others may write too. */
const STALE_ERROR_CODES =
  /^(Invalid(Group|Permission|NetworkInterfaceID)\.(Duplicate|NotFound)|InvalidSecurityGroupID\.NotFound|DependencyViolation)$/;

const STEPS: Record<Phase, { name: string; title: string }> = {
  open: { name: "security-groups", title: "set up the security groups" },
  close: { name: "revoke-security-groups", title: "revoke what the security groups no longer need" },
  remove: { name: "remove-security-groups", title: "remove the security groups" },
};

class NotConvergedError extends Error {}

export async function reconcileSecurityGroups(
  spec: Spec,
  region: string,
  phases: Phase[],
  options: AwsOptions,
): Promise<AwsResult> {
  const ec2 = new Ec2(region, options.signal);
  try {
    let account: Account | undefined = await readAccount(ec2, spec);
    const result: AwsResult = { changes: [], notes: phases.includes("open") ? buildNotes(spec, account, options) : [] };
    for (const phase of phases) {
      const listPendingWrites = (account: Account): Write[] => planWrites(phase, spec, account, options);
      const writes = listPendingWrites(account ?? (await readAccount(ec2, spec)));
      result.changes.push(...toChanges(phase, writes));
      if (options.dryRun || writes.length === 0) continue;
      const run = (): Promise<void> =>
        applyUntilConverged(ec2, writes, async () => listPendingWrites(await readAccount(ec2, spec)), options);
      await runGraph([{ ...STEPS[phase], run }], undefined, options.onEvent ?? (() => {}));
      account = undefined;
    }
    return result;
  } finally {
    ec2.close();
  }
}

function buildDesiredGroups(spec: Spec, { ranges, instances }: Account): SecurityGroup[] {
  const families = spec.network.podCidrs.map(getFamily);
  const controlPlaneAddresses = instances
    .filter(({ node }) => isIn("control-planes", node))
    .flatMap(({ node, main }) => [
      ...node.internalAddress.filter((address) => address !== node.address),
      ...main.addresses,
    ])
    .filter((address) => families.includes(getFamily(address)));
  return buildSecurityGroups(spec, { ranges, controlPlaneAddresses });
}

function planWrites(phase: Phase, spec: Spec, account: Account, { leaving = [] }: AwsOptions): Write[] {
  if (phase === "remove") return [...planInterfaceReleases(spec, account), ...planDeletions(account)];
  // A new cluster needs every instance. Later, a terminated instance must not block a repair.
  if (account.groups.length === 0) requireInstances(account);
  requireRoutableNodes(spec, account);
  const desired = buildDesiredGroups(spec, account);
  if (phase === "open")
    return [...planGroupAdditions(spec, desired, account), ...planAttachments(spec, desired, account)];
  // Rules name instances' addresses, so with one unknown, a rule that is needed could look stale.
  const revocations = account.unmatched.length > 0 ? [] : planGroupRevocations(desired, account);
  return [...planDetachments(spec, desired, account, leaving), ...revocations];
}

/** The groups' rules are retained while an unmanaged instance relies on them. */
function planDeletions(account: Account): Write[] {
  const unmanagedIds = listUnmanagedInstances(account);
  const rejectDeletion = async (): Promise<never> => {
    throw new HawserError(
      `AWS: the file does not list ${unmanagedIds.join(", ")}, which still use the cluster's groups`,
      {
        fix: "Detach the groups from those instances, then run again.",
      },
    );
  };
  return planGroupDeletions(account).map((write) =>
    unmanagedIds.length > 0 ? { ...write, run: rejectDeletion } : write,
  );
}

/** Applies the writes of the lowest stage and reads again, until no write is pending. */
async function applyUntilConverged(
  ec2: Ec2,
  initialWrites: Write[],
  readPendingWrites: () => Promise<Write[]>,
  { signal }: RunOptions,
): Promise<void> {
  const isStale = (error: unknown): boolean => error instanceof Ec2Error && STALE_ERROR_CODES.test(error.awsCode);
  for (let writes = initialWrites; writes.length > 0;) {
    const stage = minBy(writes, (write) => write.stage)?.stage ?? 0;
    const applyStage = async (): Promise<unknown[]> => {
      const stageWrites = writes.filter((write) => write.stage === stage);
      const limit = pLimit(WRITE_CONCURRENCY);
      const outcomes = await Promise.allSettled(stageWrites.map((write) => limit(() => write.run(ec2))));
      const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
      if (!errors.every(isStale)) throw combineErrors(errors);
      return errors;
    };
    // The first attempt has no deadline, since EC2 may take minutes over thousands of interfaces.
    let errors = await applyStage();
    let isFirst = true;
    const isFatal = (error: unknown): boolean => !(error instanceof NotConvergedError);
    await waitFor(
      "EC2 to show the change",
      { timeoutSeconds: CONVERGENCE_TIMEOUT_SECONDS, signal, fatal: isFatal },
      async () => {
        writes = await readPendingWrites();
        const pendingWrite = writes.find((write) => write.stage === stage);
        if (!pendingWrite) return;
        if (!isFirst) errors = await applyStage();
        isFirst = false;
        throw new NotConvergedError(
          errors.length > 0
            ? formatError(errors[0])
            : `still to ${pendingWrite.effects[0]?.action} ${pendingWrite.effects[0]?.target}`,
        );
      },
    );
  }
}

function toChanges(phase: Phase, writes: Write[]): Change[] {
  return writes.flatMap(({ node = null, effects }) =>
    effects.map(({ action, target }) => ({
      step: STEPS[phase].name,
      node,
      action,
      target,
      diff: null,
      impact: "none",
    })),
  );
}

function buildNotes(spec: Spec, account: Account, { leaving = [] }: AwsOptions): string[] {
  const quotaNotes = buildDesiredGroups(spec, account).flatMap(({ name, rules }) => {
    const counts = countBy(rules, ({ source }) => (isCidr(source) ? getFamily(source) : "group"));
    const ruleCount = Math.max(counts[4] ?? 0, counts[6] ?? 0) + (counts.group ?? 0);
    return ruleCount > DEFAULT_RULE_QUOTA
      ? [`${name} needs ${ruleCount} rules; unless raised, AWS's quota is ${DEFAULT_RULE_QUOTA}.`]
      : [];
  });
  const former = listFormerNodes(spec, account).filter(({ name }) => !leaving.includes(name));
  return [
    ...quotaNotes,
    ...account.unmatched.map(({ message }) => `${message}, so it gets no security group, and no rule is revoked.`),
    ...former.map(
      ({ name, live }) =>
        `${live.instanceId ?? live.id}, once ${name}, keeps the cluster's security groups. \`hawser firewall --apply --remove ${name}\` detaches them.`,
    ),
  ];
}
