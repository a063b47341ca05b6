/** Host probes and cluster probes. Both produce `Evidence` for `diagnose`. */
import { uniqBy } from "es-toolkit";
import type { Spec } from "../spec/index.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { confirmFailures } from "./confirm.ts";
import { diagnose, listUnconfirmedFailures } from "./diagnosis/index.ts";
import { listNames } from "./diagnosis/rule.ts";
import { getHostPaths, type HostPaths, planFlowProbes } from "./flow-probes.ts";
import { probeFlows } from "./flows.ts";
import { findFloatingProblems, toFloatingReport } from "./health/floating-addresses.ts";
import { isUnableToRunPods } from "./health/index.ts";
import { addHealth, type Hosts, inspectHosts } from "./hosts.ts";
import type { Access } from "./pods/access.ts";
import { withProbePods } from "./pods/deploy.ts";
import { discoverServices } from "./pods/discover.ts";
import { lookUpExternalNames } from "./pods/dns.ts";
import { planPodProbes } from "./pods/plan.ts";
import { watchRecovery } from "./pods/recovery.ts";
import { runPodProbes } from "./pods/run.ts";
import { withStep } from "./progress.ts";
import { withTracing } from "./trace.ts";
import { type CheckedNode, type Evidence, getProbeKey, type Probe } from "./types.ts";
import { inspectWebhooks, parseWebhookFailure } from "./webhooks.ts";

export const TIMEOUT_SECONDS = 3;
/** Longer than the interval at which a kubelet renews its lease. */
const MIN_KUBELET_TIMEOUT_SECONDS = 12;

export const getKubeletTimeoutSeconds = (timeoutSeconds: number): number =>
  Math.max(MIN_KUBELET_TIMEOUT_SECONDS, 3 * timeoutSeconds);

/** Probes the flows of `spec` between hosts. */
export function probeHosts(spec: Spec, hosts: Hosts, nodes: CheckedNode[], timeoutSeconds: number): Promise<Evidence> {
  return probeHostPaths(getHostPaths(spec, nodes), hosts, nodes, timeoutSeconds);
}

/** A probe that fails is repeated with tracing, and counts as failed only if it fails again. */
export async function probeHostPaths(
  paths: HostPaths,
  hosts: Hosts,
  nodes: CheckedNode[],
  timeoutSeconds: number,
): Promise<Evidence> {
  const { flows, network } = paths;
  const present = nodes.filter(({ name, absent }) => hosts.has(name) && !absent);
  const context = { hosts, nodes: present, flows, timeoutSeconds };
  const { probes, skipped } = planFlowProbes(paths, present);
  const { results, portsInUse } = await probeFlows(context, probes);
  const failed = new Set(results.filter(({ status }) => status === "failed").map(getProbeKey));
  const suspects = probes.filter((probe) => failed.has(getProbeKey(probe)));
  const repeated =
    suspects.length > 0
      ? await withTracing(context, suspects, async () => (await probeFlows(context, suspects)).results)
      : { results: [], skipped: [] };
  const conclusive = repeated.results.filter(({ status }) => status !== "skipped");
  return {
    nodes: nodes.map((node) => ({ ...node, portsInUse: portsInUse.get(node.name) })),
    flows,
    network,
    results: [...new Map([...results, ...conclusive].map((result) => [getProbeKey(result), result])).values()],
    skipped: [...skipped, ...repeated.skipped],
  };
}

/** Adds each host's inspection of itself and of the probed paths. */
export async function addInspections(hosts: Hosts, evidence: Evidence): Promise<Evidence> {
  const nodes = await inspectHosts(hosts, evidence.nodes, evidence.results);
  const nodesWithoutRouting = nodes
    .filter(({ inspection }) => inspection && !inspection.routing)
    .map(({ name }) => name);
  const skipped =
    nodesWithoutRouting.length > 0
      ? [{ probe: "routes", nodes: nodesWithoutRouting, reason: "`ip` is not installed" }]
      : [];
  return { ...evidence, nodes, skipped: [...evidence.skipped, ...skipped] };
}

export interface ProbeOptions extends Pick<RunOptions, "onEvent"> {
  access: Access;
  hosts: Hosts;
  nodes: CheckedNode[];
  /** Runs concurrently with pod startup. */
  hostEvidence: Promise<Evidence>;
  image: string;
  policySkipReason?: string;
  /** False if the cluster's DNS forwards to other servers than the hosts do. */
  sharesUpstreams: boolean;
  timeoutSeconds: number;
}

/** Probes a running cluster. If a known fault prevents the creation of pods, only the hosts are probed. */
export async function probeCluster(options: ProbeOptions): Promise<Evidence> {
  const webhookInspection = inspectWebhooks(options.access.kube);
  const evidence = await probeWithPods(options).catch(async (error): Promise<Evidence> => {
    options.access.signal?.throwIfAborted();
    const rejection = parseWebhookFailure(error);
    const hostEvidence = await addInspections(options.hosts, await options.hostEvidence);
    if (!rejection && diagnose(hostEvidence).length === 0) throw error;
    const reason = rejection ? `the webhook ${rejection.name} cannot be called` : getErrorMessage(error);
    const skipped = [...hostEvidence.skipped, { probe: "probes of pods", nodes: [], reason }];
    return { ...hostEvidence, failedWebhooks: rejection && [rejection], skipped };
  });
  const { failedWebhooks = [], webhookReadError, skipped } = await webhookInspection;
  return {
    ...evidence,
    nodes: await confirmHealth(options.hosts, evidence.nodes),
    failedWebhooks: uniqBy([...failedWebhooks, ...(evidence.failedWebhooks ?? [])], ({ name }) => name),
    webhookReadError,
    skipped: [...evidence.skipped, ...skipped],
  };
}

function probeWithPods(options: ProbeOptions): Promise<Evidence> {
  const { access, hosts, image, policySkipReason, timeoutSeconds, onEvent } = options;
  // A rejection is reported below, where the promise is awaited.
  options.hostEvidence.catch(() => {});
  const present = options.nodes.filter((node) => !node.absent && !node.pods && !isUnableToRunPods(node));
  const isRecovering = watchRecovery(access.kube);
  const kubeletTimeoutSeconds = getKubeletTimeoutSeconds(timeoutSeconds);
  const lookups = lookUpExternalNames(hosts, present, options);
  const deployOptions = { nodes: listNames(present), image, kubeletTimeoutSeconds, isRecovering, onEvent };
  return withProbePods(access, deployOptions, async (deployed) => {
    const capabilities = {
      hosts: new Set(hosts.keys()),
      apiServers: listNames(access.apiServers),
      policySkipReason,
      lookups: await lookups,
    };
    const { probes, skipped } = planPodProbes(present, deployed, capabilities);
    const context = { access, hosts, deployed, timeoutSeconds };
    const startTime = performance.now();
    const [hostEvidence, podResults] = await Promise.all([
      options.hostEvidence,
      withStep(options, "pods", () => runPodProbes(context, probes)),
    ]);
    const evidence = await addInspections(hosts, {
      ...hostEvidence,
      nodes: hostEvidence.nodes.map((node) => {
        const state = deployed.pods.get(node.name)?.state;
        return state && !("full" in state) ? { ...node, pods: state } : node;
      }),
      results: [...hostEvidence.results, ...podResults],
      skipped: [...hostEvidence.skipped, ...skipped],
    });
    if (listUnconfirmedFailures(evidence).length === 0) return evidence;
    const replan = async (): Promise<Probe[]> =>
      planPodProbes(present, { ...deployed, ...(await discoverServices(access.kube)) }, capabilities).probes;
    return withStep(options, "confirm", () => confirmFailures(context, evidence, { startTime, replan, isRecovering }));
  });
}

/** Reads the health again where a static pod failed its probes: on a busy host, one may only have been restarting. */
async function confirmHealth(hosts: Hosts, nodes: CheckedNode[]): Promise<CheckedNode[]> {
  const isSuspect = (node: CheckedNode): boolean =>
    !isUnableToRunPods(node) &&
    Boolean(node.healthFailure || node.health?.failedComponents.length || node.health?.etcd?.hasLeader === false);
  // The hosts are read at different times, so an address that was moving can show no holder, or two.
  const hasAddressProblem = findFloatingProblems(nodes.map(toFloatingReport)).length > 0;
  const suspects = new Set(
    listNames(nodes.filter((node) => isSuspect(node) || (hasAddressProblem && node.health?.floating))),
  );
  return addHealth(new Map([...hosts].filter(([name]) => suspects.has(name))), nodes);
}
