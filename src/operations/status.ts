import { difference, maxBy, union } from "es-toolkit";
import { diagnose } from "../diagnostics/diagnosis/index.ts";
import { listNames } from "../diagnostics/diagnosis/rule.ts";
import { formatList } from "../diagnostics/format.ts";
import { listNotes } from "../diagnostics/health/notes.ts";
import type { CheckedNode, Finding } from "../diagnostics/types.ts";
import { inspectWebhooks } from "../diagnostics/webhooks.ts";
import { withRun } from "../execute/run.ts";
import type { ObservedState } from "../inventory/observe.ts";
import { getNotReadyReason, getObjectName } from "../kube/nodes.ts";
import { findEtcdProblems } from "../plan/preconditions/etcd.ts";
import type { Spec } from "../spec/index.ts";
import type { RunOptions } from "../util/events.ts";
import { observeExistingCluster } from "./api.ts";
import { createDeadlineSignal } from "./check-options.ts";
import { inspectClusterNodes } from "./cluster-health.ts";

export interface NodeStatus {
  name: string;
  /** Empty for a node that the file does not list. */
  roles: string[];
  /** Null when the API is unavailable. */
  ready: boolean | null;
  cordoned: boolean;
  version: string | null;
  addresses: string[];
  podCidrs: string[];
  problems: string[];
  /** When each certificate or token expires. */
  expiries: Record<string, string>;
}

export type StatusProblem = Omit<Finding, "probes">;

export interface Status {
  /** True if `problems` is empty. */
  ok: boolean;
  problems: StatusProblem[];
  notes: string[];
  name: string;
  isApiAvailable: boolean;
  /** False if a member's data is gone, empty, foreign or diverged. That node's `problems` say which. */
  etcdIntact: boolean;
  applied: { by: string; at: string; complete: boolean; spec: Spec } | null;
  newestSnapshot: { node: string; path: string; takenAt: string } | null;
  nodes: NodeStatus[];
}

export function status(spec: Spec, options: RunOptions = {}): Promise<Status> {
  return withRun(spec, { ...options, signal: createDeadlineSignal(options) }, async (run) => {
    const observed = await observeExistingCluster(run, spec.nodes);
    const [{ nodes }, webhooks] = await Promise.all([
      inspectClusterNodes(run, observed),
      observed.cluster && inspectWebhooks(run.kube),
    ]);
    run.signal.throwIfAborted();
    const evidence = { nodes, flows: [], results: [], skipped: [], isApiUnavailable: !observed.cluster, ...webhooks };
    const findings = diagnose(evidence).map(({ probes: _, ...problem }) => problem);
    const problems = [...findings, ...findUnprobedNodeProblems(spec, observed, nodes)];
    return { ...buildStatus(spec, observed, problems), notes: listNotes(nodes) };
  });
}

/** For the nodes that the diagnosis leaves out: those that run Windows, and hosts that have not joined. */
function findUnprobedNodeProblems(spec: Spec, { cluster }: ObservedState, probed: CheckedNode[]): StatusProblem[] {
  if (!cluster) return [];
  const live = new Map(cluster.nodes.map((node) => [getObjectName(node), node]));
  const names = difference(union(listNames(spec.nodes), [...live.keys()]), listNames(probed));
  return names.flatMap((name): StatusProblem[] => {
    const reason = getNotReadyReason(live.get(name));
    const fix = live.has(name) ? "Read the kubelet's log there." : "Join the node with `hawser up`.";
    return reason ? [{ cause: "node-not-ready", nodes: [name], message: `${name}: ${reason}`, fix, evidence: [] }] : [];
  });
}

function buildStatus(spec: Spec, observed: ObservedState, problems: StatusProblem[]): Omit<Status, "notes"> {
  const { states, applied, cluster } = observed;
  const live = new Map(cluster?.nodes.map((node) => [getObjectName(node), node]));
  const listed = new Map(spec.nodes.map((node) => [node.name, node]));
  const nodes = [...new Set([...listed.keys(), ...live.keys()])].map((name): NodeStatus => {
    const [node, state] = [live.get(name), states.get(name)];
    const expiries = {
      ...state?.controlPlane.certificates,
      kubelet: state?.kubeletCredentialExpires,
      "kubelet serving": state?.kubeletServingExpires,
      agent: state?.token?.expires,
    };
    return {
      name,
      roles: listed.get(name)?.roles ?? [],
      ready: cluster ? !getNotReadyReason(node) : null,
      cordoned: node?.spec?.unschedulable ?? false,
      version:
        node?.status?.nodeInfo?.kubeletVersion.replace(/^v/, "") || (state?.record?.artifacts.kubelet?.version ?? null),
      addresses: applied?.nodes[name]?.facts.addresses ?? [],
      podCidrs: node?.spec?.podCIDRs ?? applied?.nodes[name]?.podCidrs ?? [],
      problems: [
        ...(listed.has(name) ? [] : ["the node is not in the file"]),
        ...problems
          .filter(({ nodes }) => nodes.includes(name))
          .map(({ nodes, message }) => message.replace(`${formatList(nodes)}: `, "")),
      ],
      expiries: Object.fromEntries(
        Object.entries(expiries).flatMap(([certificateName, time]) =>
          time ? [[certificateName, new Date(time).toISOString()]] : [],
        ),
      ),
    };
  });
  const snapshots = [...states].flatMap(([node, { newestSnapshot }]) =>
    newestSnapshot ? [{ node, ...newestSnapshot }] : [],
  );
  const newest = maxBy(snapshots, ({ takenAt }) => takenAt);
  const { name } = spec;
  return {
    ok: problems.length === 0,
    name,
    isApiAvailable: cluster !== undefined,
    etcdIntact: findEtcdProblems(observed).length === 0,
    problems,
    applied: applied ? { by: applied.by, at: applied.at, complete: applied.complete, spec: applied.spec } : null,
    newestSnapshot: newest
      ? { node: newest.node, path: newest.path, takenAt: new Date(newest.takenAt).toISOString() }
      : null,
    nodes,
  };
}
