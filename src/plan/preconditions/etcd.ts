/** Whether every etcd member holds this cluster's data. Pure. */
import { uniq } from "es-toolkit";
import { isJoining } from "../../inventory/identity.ts";
import type { ObservedState } from "../../inventory/observe.ts";
import { PATHS } from "../../protocol/paths.ts";
import { describeEtcdMismatch } from "../../state/etcd-identity.ts";
import { HawserError } from "../../util/errors.ts";

export interface EtcdProblem {
  node: string;
  message: string;
}

/** `excluded` are the nodes that are about to be wiped. */
export function findEtcdProblems({ states, applied, cluster }: ObservedState, excluded: string[] = []): EtcdProblem[] {
  const members = [...states].filter(([name, { record }]) => record?.node?.controlPlane && !excluded.includes(name));
  const memberProblems = members.flatMap(([node, state]) => {
    const { hasEtcdData, etcdIdentity } = state.controlPlane;
    const recorded = state.record?.etcdIdentity;
    if (!hasEtcdData && (recorded || (applied?.established && !isJoining(state)))) {
      return [{ node, message: `the etcd data in ${PATHS.etcd} is gone` }];
    }
    const mismatch = describeEtcdMismatch(recorded, etcdIdentity);
    return mismatch ? [{ node, message: `the etcd member ${mismatch}` }] : [];
  });
  if (memberProblems.length > 0) return memberProblems;

  // These two checks need no record, which a cluster lacks until its first run with a Hawser version that seals etcd.
  const histories = members.flatMap(([node, state]) => {
    const { clusterId, marker } = state.controlPlane.etcdIdentity ?? {};
    return marker ? [{ node, history: `cluster ID ${clusterId} with kube-system ${marker}` }] : [];
  });
  if (uniq(histories.map(({ history }) => history)).length > 1) {
    return histories.map(({ node, history }) => ({
      node,
      message: `etcd's members have diverged; this one holds ${history}`,
    }));
  }
  const isEmpty = applied?.established && cluster?.nodes.length === 0 && Object.keys(cluster.objects).length === 0;
  const message = "the etcd member was started empty: the API has none of the cluster's Nodes and objects";
  return isEmpty ? histories.map(({ node }) => ({ node, message })) : [];
}

export function getEtcdAlarm({ states }: ObservedState): string | undefined {
  return [...states.values()].map(({ controlPlane }) => controlPlane.etcdAlarm).find(Boolean);
}

export function checkEtcdData(observed: ObservedState, excluded: string[]): HawserError[] {
  return findEtcdProblems(observed, excluded).map(
    ({ node, message }) =>
      new HawserError(`${node}: ${message}`, {
        fix: `Nothing was changed. If the data is on a disk, mount it at ${PATHS.etcd}. If a majority of members still has the right data, run \`hawser up --replace ${node}\`. Otherwise use \`hawser restore\`.`,
      }),
  );
}
