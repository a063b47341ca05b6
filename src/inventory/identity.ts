import { uniqBy } from "es-toolkit";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import type { Identity } from "../state/host-record.ts";
import { combineErrors, HawserError, withErrorContext } from "../util/errors.ts";
import type { ObservedState } from "./observe.ts";

/** A control plane that was enrolled during creation but never received the PKI. Nothing can have run on it. */
function isUnstarted({ record, controlPlane }: HostState): boolean {
  return (
    Boolean(record?.node?.controlPlane) &&
    record?.etcd?.state === "new" &&
    !controlPlane.hasPki &&
    !controlPlane.hasEtcdData
  );
}

/** A control plane that has been added to etcd, and has not yet started its API server. */
export function isJoining({ record, controlPlane }: HostState): boolean {
  return record?.etcd?.state === "existing" && !controlPlane.version;
}

/** Whether a host holds `identity`'s keys and record. */
export function belongsToCluster(state: HostState | undefined, identity: Identity | undefined): boolean {
  return Boolean(identity && state?.record?.cluster?.caFingerprint === identity.caFingerprint);
}

/**
 * Returns the identity of the hosts' cluster, or undefined if all reachable hosts are unprovisioned. Throws if a host
 * belongs to another managed cluster, under any name, or to an unmanaged Kubernetes installation.
 */
export function resolveClusterIdentity(name: string, { states }: Pick<ObservedState, "states">): Identity | undefined {
  const enrollments = [...states].flatMap(([host, state]) => {
    const cluster = state.record?.cluster;
    return cluster && !(cluster.name === name && isUnstarted(state)) ? [{ host, cluster }] : [];
  });
  const sameNameClusters = uniqBy(
    enrollments.filter(({ cluster }) => cluster.name === name),
    ({ cluster }) => cluster.caFingerprint,
  );
  const identity = sameNameClusters[0]?.cluster;
  const problems = enrollments.flatMap(({ host, cluster }) => {
    if (cluster.name === name) return [];
    const fix = `A cluster cannot be renamed. Correct \`name\` or this node's address; to reuse the host, first run \`hawser down ${cluster.name}\` with that cluster's file.`;
    return [
      withErrorContext(host, new HawserError(`the host belongs to the cluster ${cluster.name}, not ${name}`, { fix })),
    ];
  });
  if (sameNameClusters.length > 1) {
    const hosts = sameNameClusters
      .map(({ host, cluster }) => `${host} (CA ${cluster.caFingerprint.slice(0, 11)})`)
      .join(" and ");
    problems.push(
      new HawserError(`${hosts} belong to different clusters named ${name}`, { fix: "Check the nodes' addresses." }),
    );
  }
  for (const [host, state] of states) {
    const expected = state.record?.cluster?.caFingerprint ?? identity?.caFingerprint;
    // Without a record, only the cluster's CA certificate identifies a manually joined node.
    const isForeign = state.caFingerprint
      ? state.caFingerprint !== expected
      : !state.record?.cluster && state.kubernetesMarkerPath;
    if (!isForeign || isUnstarted(state)) continue;
    const fix = "Hawser takes over no host that is in use. Check its address, or remove that installation first.";
    problems.push(
      withErrorContext(
        host,
        new HawserError(`the host belongs to another Kubernetes cluster (${state.kubernetesMarkerPath} exists)`, {
          fix,
        }),
      ),
    );
  }
  if (problems.length > 0) throw combineErrors(problems);
  return identity;
}
