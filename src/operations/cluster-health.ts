/** The evidence that `status` and `check` both start from. */
import type { Cause } from "../diagnostics/causes.ts";
import { addHealth, type Hosts } from "../diagnostics/hosts.ts";
import { isUnprovisioned, liveNodeToCheckedNode, runsLinux, specToCheckedNode } from "../diagnostics/nodes.ts";
import type { CheckedNode } from "../diagnostics/types.ts";
import type { Run } from "../execute/run.ts";
import { collectHostFacts } from "../inventory/facts.ts";
import type { ObservedState } from "../inventory/observe.ts";
import { getObjectName, hasReported } from "../kube/nodes.ts";
import { findEtcdProblems } from "../plan/preconditions/etcd.ts";
import { isWindows, type Spec } from "../spec/index.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";

export function buildAbsence(cause: Cause, error: unknown): CheckedNode["absent"] {
  return { cause, reason: getErrorMessage(error), fix: error instanceof HawserError ? error.fix : undefined };
}

/** Returns the Linux nodes that have joined, each with its host's health, and the connections to their hosts. */
export async function inspectClusterNodes(
  run: Run,
  observed: ObservedState,
): Promise<{ nodes: CheckedNode[]; hosts: Hosts }> {
  const provisioned = [...observed.states].filter(([, state]) => !isUnprovisioned(state));
  const hosts: Hosts = new Map(provisioned.map(([name]) => [name, run.host(name)]));
  return { hosts, nodes: await addHealth(hosts, listClusterNodes(run.spec, observed)) };
}

/** The listed nodes that have joined, and those that were joined manually. */
function listClusterNodes(spec: Spec, observed: ObservedState): CheckedNode[] {
  const { states, failures, applied, cluster } = observed;
  const etcdProblems = findEtcdProblems(observed);
  const live = new Map(
    cluster?.nodes.filter(runsLinux).map((node) => [getObjectName(node), liveNodeToCheckedNode(node)]),
  );
  const listed = spec.nodes.filter((node) => !isWindows(node) && !isUnprovisioned(states.get(node.name)));
  const listedNodes = listed.map((node): CheckedNode => {
    const { name } = node;
    const [appliedNode, liveNode, state] = [applied?.nodes[name], live.get(name), states.get(name)];
    const unregistered =
      cluster && !liveNode
        ? ({ failureKind: "timeout", reason: "the Node object does not exist", isNotReady: true } as const)
        : undefined;
    return {
      ...specToCheckedNode(
        node,
        appliedNode?.facts ?? (state && collectHostFacts(spec, node, state)),
        liveNode?.podCidrs ?? appliedNode?.podCidrs,
      ),
      absent: state ? undefined : buildAbsence("host-unreachable", failures.get(name)),
      pods: liveNode?.pods ?? unregistered,
      pressures: liveNode?.pressures,
      sysctls: state?.installed.sysctls,
      etcdDataProblem: etcdProblems.find((problem) => problem.node === name)?.message,
    };
  });
  const joinedNames = new Set(cluster?.nodes.filter(hasReported).map(getObjectName));
  const reinstalledNodes = spec.nodes
    .filter(({ name }) => joinedNames.has(name) && isUnprovisioned(states.get(name)))
    .map((node): CheckedNode => {
      const reason = "the Node has joined, but its host is unprovisioned, as after a reinstallation";
      const fix = `Check that the node's address is the right host's, then run \`hawser up --replace ${node.name}\`.`;
      return { ...specToCheckedNode(node), absent: { cause: "node-not-ready", reason, fix } };
    });
  const names = new Set(spec.nodes.map(({ name }) => name));
  return [...listedNodes, ...reinstalledNodes, ...[...live.values()].filter(({ name }) => !names.has(name))];
}
