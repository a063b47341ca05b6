import { reconcileAws } from "../aws/index.ts";
import { type ClusterLock, withClusterLock } from "../execute/lock.ts";
import { planFirewallRemoval } from "../execute/steps/firewall.ts";
import { wipeHost } from "../execute/steps/remove.ts";
import { buildSnapshotStep } from "../execute/steps/snapshot.ts";
import { type Step, stepsIf } from "../execute/steps/step.ts";
import { isControlPlane } from "../inventory/observe.ts";
import { listChanges } from "../plan/diff/effects.ts";
import type { Spec } from "../spec/index.ts";
import type { Change, Effect } from "../util/change.ts";
import { combineErrors, getErrorMessage, HawserError, UsageError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { selectPkiHolders } from "./api.ts";

export interface DownOptions extends RunOptions {
  /** The cluster's name, as confirmation. */
  name: string;
  /** Set to false to skip the final snapshot, as when no disk has space for it. */
  snapshot?: boolean;
  /** Remove just the security groups, and contact no host, as when the instances have been terminated. */
  onlyAws?: boolean;
  /** Called before anything is removed. Throw to stop the run. */
  approve?: (plan: { changes: Change[] }) => void | Promise<void>;
}

/** Removes the cluster from its hosts. Volume data, backups and unmanaged files are retained. */
export async function down(spec: Spec, options: DownOptions): Promise<{ changes: Change[] }> {
  if (options.name !== spec.name) {
    throw new UsageError(`The file describes the cluster ${spec.name}, not ${options.name}.`, {
      fix: "Nothing was removed. Check the name and -f.",
    });
  }
  if (options.onlyAws && !spec.aws) throw new UsageError("The file has no `aws` section.");
  const aws = await reconcileAws(spec, ["remove"], { ...options, dryRun: true });
  const approve = (changes: Change[]): void | Promise<void> =>
    options.approve?.({ changes: [...changes, ...aws.changes] });
  if (options.onlyAws) await approve([]);
  const hosts = options.onlyAws ? [] : await wipeHosts(spec, options, approve);
  // Last, since SSH itself may come through these groups.
  return { changes: [...hosts, ...(await reconcileAws(spec, ["remove"], options)).changes] };
}

function wipeHosts(spec: Spec, options: DownOptions, approve: (changes: Change[]) => unknown): Promise<Change[]> {
  return withClusterLock(spec, options, async (run, lock) => {
    const observed = await lock.observer.add(spec.nodes);
    selectPkiHolders(run, observed);
    const listed = new Set(spec.nodes.map(({ name }) => name));
    const unlisted = Object.keys(observed.applied?.nodes ?? {}).filter((name) => !listed.has(name));
    if (observed.failures.size > 0 && observed.states.size === 0)
      throw combineErrors([...observed.failures].map(([name, failure]) => withErrorContext(name, failure)));
    if (unlisted.length > 0) {
      throw new HawserError(`The cluster has nodes that the file lacks: ${unlisted.join(", ")}`, {
        fix: "Nothing was removed. Get the whole file with `hawser status --spec`.",
      });
    }
    const isCluster = [...observed.states.values()].some(({ record }) => record?.cluster);
    const allowMinority = !isCluster || options.snapshot === false;
    if (!allowMinority) requireLock(lock);
    const [snapshotNode] = [...run.pkiHolders].filter((name) => observed.states.get(name)?.controlPlane.hasEtcdData);
    const snapshot = stepsIf(
      snapshotNode && options.snapshot !== false,
      buildFinalSnapshotStep(run.resolve(observed).spec, snapshotNode),
    );
    const wipeSteps = spec.nodes.flatMap((node): Step[] => {
      const { record, firewall } = observed.states.get(node.name) ?? {};
      const hasManagedFirewall = firewall?.present && (firewall.confirmed?.policy.cluster ?? spec.name) === spec.name;
      if (!record) return stepsIf(hasManagedFirewall, planFirewallRemoval(node.name));
      // Control planes go last, so that their record survives an interrupted run.
      const ordering: Pick<Step, "name" | "after"> = isControlPlane(node)
        ? { name: "wipe-control-plane", after: ["snapshot", "wipe"] }
        : { name: "wipe", after: ["snapshot"] };
      const effects: Effect[] = [{ action: "delete", target: `all that Hawser put on ${node.name}`, impact: "delete" }];
      return [
        {
          ...ordering,
          node: node.name,
          effects,
          run: (run) => wipeHost(run, node.name, { cluster: record.cluster }),
        },
      ];
    });
    const steps = [...snapshot, ...wipeSteps];
    const changes = listChanges(steps);
    await approve(changes);
    await lock.runSteps(steps, { allowMinority });
    if (observed.failures.size > 0)
      throw combineErrors(
        [...observed.failures].map(([name, failure]) => withErrorContext(`${name} was not wiped`, failure)),
      );
    return changes;
  });
}

/** Unreachable control planes may be running the cluster, or another operator's change. */
function requireLock(lock: ClusterLock): void {
  try {
    lock.checkMajority();
  } catch (cause) {
    const fix =
      "Nothing was removed. If those control planes are permanently lost, add --no-snapshot to wipe the rest.";
    throw new HawserError(getErrorMessage(cause), { fix, cause });
  }
}

function buildFinalSnapshotStep(spec: Spec, node: string | undefined): Step {
  const step = buildSnapshotStep(spec, "before-down", { node });
  const fix = "Nothing was removed. Fix the error or, to continue without a snapshot, add --no-snapshot.";
  return {
    ...step,
    run: (run) =>
      step.run(run).catch((cause) => Promise.reject(new HawserError(getErrorMessage(cause), { fix, cause }))),
  };
}
