import { once } from "es-toolkit";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { getMinorVersion } from "../catalog/version.ts";
import { buildNodeStates } from "../execute/build-context.ts";
import { type Approve, createPlan, type Plan } from "../execute/describe-plan.ts";
import { type ClusterLock, withClusterLock } from "../execute/lock.ts";
import type { Run } from "../execute/run.ts";
import { planRestorePreparation } from "../execute/steps/restore.ts";
import { resolveClusterIdentity } from "../inventory/identity.ts";
import { getListedStates, isControlPlane, type ObservedState } from "../inventory/observe.ts";
import {
  getRunningVersions,
  type ResolutionInput,
  type RunningVersions,
  resolveSpec,
} from "../inventory/resolution.ts";
import { listChanges } from "../plan/diff/effects.ts";
import { checkAddonRemoval, checkOmittedProtections } from "../plan/preconditions/omissions.ts";
import { checkImmutableSettings } from "../plan/preconditions/settings.ts";
import { checkSupport } from "../plan/preconditions/versions.ts";
import type { Requests } from "../plan/requests.ts";
import type { Spec } from "../spec/index.ts";
import { getVersions } from "../spec/versions.ts";
import type { Applied } from "../state/applied.ts";
import type { Backup } from "../state/backup/format.ts";
import { readBackup } from "../state/backup/read.ts";
import { combineErrors, HawserError, UsageError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { withSecurityGroups } from "./security-groups.ts";
import { reconcileCluster } from "./up.ts";

export interface RestoreOptions extends RunOptions, Pick<Requests, "tolerate" | "removeAddons"> {
  /** A file from `backup`, or a snapshot copied from a control plane. */
  archive: string;
  /** Nodes of the backup whose hosts are permanently lost, or were rebuilt. A new host key is accepted for them. */
  destroyed?: string[];
  /** Called before anything changes. Throw to stop the run. */
  approve?: (backup: { takenAt: string }) => void | Promise<void>;
}

/** Restores a backup's data to the listed control planes, old or new, and then reconciles as `up` does. */
export async function restore(writtenSpec: Spec, options: RestoreOptions): Promise<Plan> {
  const backup = await readBackup(options.archive).catch((cause: unknown) => {
    // The archive is an input here, whereas `backup` reads its own output.
    throw cause instanceof HawserError ? new UsageError(cause.message, { fix: cause.fix, cause }) : cause;
  });
  // Kubernetes and etcd revert to the backup's versions. Other binaries installed since then are retained.
  const describeCluster = (states: HostState[]): ResolutionInput["existing"] => ({
    applied: backup.applied,
    running: { ...getRunningVersions(backup.applied, states), ...getBackupVersions(backup) },
  });
  const { spec } = resolveSpec(writtenSpec, { states: [], existing: describeCluster([]) });
  const mismatches = [
    ...checkBackupCompatibility(spec, backup),
    ...checkAddonRemoval(spec, backup.applied.spec, options.removeAddons),
    ...checkOmittedProtections(writtenSpec, backup.applied.spec),
  ];
  if (mismatches.length > 0) throw combineErrors(mismatches);
  const { archive, destroyed = [], tolerate } = options;
  const requests = { tolerate };

  const restoreHosts = async (run: Run, lock: ClusterLock, approve: Approve): Promise<Plan> => {
    const observed = await lock.observer.add(spec.nodes);
    const identity = resolveClusterIdentity(spec.name, { states: getListedStates(spec, observed) });
    // The applied state on the hosts is newer; the backup's is the fallback.
    const lastApplied = observed.applied ?? backup.applied;
    const problems = [
      ...spec.nodes
        .filter((node) => isControlPlane(node) && observed.failures.has(node.name))
        .map(({ name }) => withErrorContext(name, observed.failures.get(name))),
      ...(identity && identity.caFingerprint !== backup.manifest.cluster.caFingerprint
        ? [
            new HawserError(`The hosts hold another cluster named ${spec.name}, whose CA differs from the backup's.`, {
              fix: "Restore onto unprovisioned hosts, or take that cluster down first.",
            }),
          ]
        : []),
      ...(await checkPreviousNodes(run, observed, lastApplied, destroyed)),
    ];
    if (problems.length > 0) throw combineErrors(problems);
    lock.checkMajority();

    const { record: retained } = run.resolve(observed, describeCluster([...observed.states.values()]));
    const applied = { ...lastApplied, nodes: { ...lastApplied.nodes, ...backup.applied.nodes } };
    const { blueprint, nodeStates } = await buildNodeStates(run, { ...observed, applied, cluster: undefined }, {});
    const missing = run.connections.artifactProvider.findMissing(
      nodeStates.flatMap(({ diff }) => diff?.artifacts ?? []),
    );
    if (missing.length > 0) throw combineErrors(missing);
    const context = { spec: run.spec, retained, observed, blueprint, nodeStates, requests };
    const steps = planRestorePreparation({ ...context, backup, known: lastApplied, archive, destroyed });
    const changes = listChanges(steps);
    await approve(createPlan({ changes }));
    await lock.runSteps(steps);

    const result = await reconcileCluster(run, lock, requests);
    return { ...result, changes: [...changes, ...result.changes] };
  };
  const approve = once(async () => options.approve?.(backup.manifest));
  return withClusterLock(writtenSpec, { ...options, rebuiltNodes: destroyed }, (run, lock) =>
    withSecurityGroups(spec, lock, { ...options, replace: destroyed, approve }, (approvePlan) =>
      restoreHosts(run, lock, approvePlan),
    ),
  );
}

function getBackupVersions({ manifest, applied }: Backup): RunningVersions {
  return { kubernetes: manifest.kubernetes, etcd: manifest.etcd ?? applied.versions.etcd };
}

function checkBackupCompatibility(spec: Spec, backup: Backup): HawserError[] {
  const { manifest, applied } = backup;
  const buildFailure = (message: string, fix: string): HawserError[] => [new HawserError(message, { fix })];
  if (manifest.cluster.name !== spec.name) {
    return buildFailure(
      `The backup is of the cluster ${manifest.cluster.name}, not ${spec.name}.`,
      "Check -f and the archive.",
    );
  }
  if (getMinorVersion(manifest.kubernetes) !== getMinorVersion(spec.kubernetes.version)) {
    return buildFailure(
      `The backup is of Kubernetes ${manifest.kubernetes}, and kubernetes.version is ${spec.kubernetes.version}.`,
      `Set kubernetes.version to ${manifest.kubernetes}, restore, and upgrade afterwards.`,
    );
  }
  const [backupEtcdVersion, { etcd }] = [getBackupVersions(backup).etcd, getVersions(spec)];
  if (backupEtcdVersion && getMinorVersion(etcd) < getMinorVersion(backupEtcdVersion)) {
    return buildFailure(
      `The backup holds the data of etcd ${backupEtcdVersion}, which the file's etcd ${etcd} cannot read.`,
      `Set versions.etcd and any artifacts.images.etcd to ${backupEtcdVersion}, restore, and upgrade afterwards.`,
    );
  }
  return [...checkSupport(spec), ...checkImmutableSettings(spec, applied.spec)];
}

/** A previous control plane that restarts would serve stale data with the same PKI, so each must be listed or destroyed. */
async function checkPreviousNodes(
  run: Run,
  observed: ObservedState,
  lastApplied: Applied,
  destroyed: string[],
): Promise<unknown[]> {
  const listed = new Map(run.spec.nodes.map((node) => [node.name, node]));
  const checks = lastApplied.spec.nodes.map(async (previousNode) => {
    const currentNode = listed.get(previousNode.name);
    const state = observed.states.get(previousNode.name);
    const isSameHost =
      currentNode && (currentNode.address === previousNode.address || state?.record?.node?.name === previousNode.name);
    if (isSameHost && (isControlPlane(currentNode) || !isControlPlane(previousNode))) return [];
    if (!destroyed.includes(previousNode.name)) {
      const fix = `List it as it was or, if it is permanently lost, add --destroyed ${previousNode.name}.`;
      return [
        new HawserError(
          `${previousNode.name} (${previousNode.address}) is a node of the ${observed.applied ? "running cluster" : "backup"}, and the file does not list that host in its role`,
          { fix },
        ),
      ];
    }
    if (!isControlPlane(previousNode)) return [];
    const previousHostState = await run.connections.login({ ...previousNode, ssh: run.spec.ssh }).then(
      (host) => host.call("observe"),
      () => undefined,
    );
    if (!previousHostState?.controlPlane.hasEtcdData || previousHostState.record?.node?.name !== previousNode.name)
      return [];
    return [
      new HawserError(
        `${previousNode.name} is declared destroyed, but ${previousNode.address} is reachable and still has its etcd data`,
        {
          fix: "Power it off permanently, or list it in the file.",
        },
      ),
    ];
  });
  const unknownNodeErrors = destroyed
    .filter((name) => !lastApplied.nodes[name])
    .map((name) => new HawserError(`--destroyed ${name}: the cluster had no such node`));
  return [...unknownNodeErrors, ...(await Promise.all(checks)).flat()];
}
