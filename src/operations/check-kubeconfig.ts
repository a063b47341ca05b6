/** `check` on any cluster, with no SSH and no cluster.yaml. */
import type { V1NetworkPolicy } from "@kubernetes/client-node";
import type { HostNetwork } from "../agent/probe/pod-network.ts";
import type { Host } from "../agent/rpc/client.ts";
import { PROBE_IMAGE } from "../artifacts/catalog.ts";
import { deriveHostPaths, UNKNOWN_PLUGIN } from "../diagnostics/detection/paths.ts";
import { detectPlugin } from "../diagnostics/detection/plugins.ts";
import { SYSCTL_KEYS } from "../diagnostics/diagnosis/kernel.ts";
import { listNames } from "../diagnostics/diagnosis/rule.ts";
import type { HostPaths } from "../diagnostics/flow-probes.ts";
import { compareNames, formatList } from "../diagnostics/format.ts";
import {
  getKubeletTimeoutSeconds,
  type ProbeOptions,
  probeCluster,
  probeHostPaths,
  TIMEOUT_SECONDS,
} from "../diagnostics/gather.ts";
import { addHealth } from "../diagnostics/hosts.ts";
import { liveNodeToCheckedNode, runsLinux } from "../diagnostics/nodes.ts";
import { createKubeconfigAccess } from "../diagnostics/pods/access.ts";
import { withNamespace } from "../diagnostics/pods/deploy.ts";
import { startHostPods } from "../diagnostics/pods/host-pods.ts";
import { watchRecovery } from "../diagnostics/pods/recovery.ts";
import { withStep } from "../diagnostics/progress.ts";
import { buildReport, buildSkips } from "../diagnostics/report/report.ts";
import type { CheckedNode, Evidence, Report } from "../diagnostics/types.ts";
import { parseWebhookFailure } from "../diagnostics/webhooks.ts";
import { PodAgents } from "../inventory/pod-agents.ts";
import type { Kube } from "../kube/client.ts";
import { ExecOpenError } from "../kube/exec-stream.ts";
import { getObjectName, trimNode } from "../kube/nodes.ts";
import { getAddressAt } from "../util/address.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { type CheckOptions, createDeadlineSignal, NOT_LINUX } from "./check-options.ts";

export interface KubeconfigCheckOptions extends CheckOptions {
  /** Also inspect and probe the hosts, through privileged pods. */
  hostAccess?: boolean;
  /** With `hostAccess`: a bundle that has the agent's Node.js, for hosts that cannot download it. */
  bundle?: string;
}

type ClusterProbeOptions = Omit<ProbeOptions, "hosts" | "hostEvidence">;

interface ConnectedNode {
  node: CheckedNode;
  host?: Host;
  network?: HostNetwork;
}

/** Probes any cluster through its API. Without `hostAccess`, what needs a host is listed as skipped. */
export async function checkKubeconfig(path: string, options: KubeconfigCheckOptions = {}): Promise<Report> {
  const startTime = Date.now();
  const signal = createDeadlineSignal(options);
  const access = await createKubeconfigAccess(path, signal);
  const agents = options.hostAccess ? await PodAgents.create(access.endpoint, options.bundle) : undefined;
  const { items } = await access.kube.listing("/api/v1/nodes", trimNode);
  const nodes = items.filter(runsLinux).map(liveNodeToCheckedNode).sort(compareNodes);
  if (nodes.length === 0) throw new HawserError(`The cluster at ${access.server} has no Linux node to probe.`);
  const { image = PROBE_IMAGE, timeoutSeconds = TIMEOUT_SECONDS, onEvent } = options;
  const probeOptions = { access, nodes, image, timeoutSeconds, onEvent, sharesUpstreams: true };
  const evidence = await (agents ? probeWithHostAccess(probeOptions, agents, signal) : probeWithoutHosts(probeOptions));
  // After an abort, the evidence has unconfirmed failures.
  signal.throwIfAborted();
  const windowsSkips = buildSkips(items.filter((node) => !runsLinux(node)).map(getObjectName), NOT_LINUX);
  const metadata = { cluster: access.server, mode: "kubeconfig" } as const;
  return buildReport({ ...evidence, skipped: [...windowsSkips, ...evidence.skipped] }, metadata, startTime);
}

function compareNodes(a: CheckedNode, b: CheckedNode): number {
  return Number(b.controlPlane) - Number(a.controlPlane) || compareNames(a.name, b.name);
}

function probeWithoutHosts(options: ClusterProbeOptions): Promise<Evidence> {
  const hostEvidence = Promise.resolve({ nodes: options.nodes, flows: [], results: [], skipped: [] });
  return probeCluster({ ...options, hosts: new Map(), hostEvidence });
}

async function probeWithHostAccess(
  options: ClusterProbeOptions,
  agents: PodAgents,
  signal: AbortSignal,
): Promise<Evidence> {
  const { access, timeoutSeconds } = options;
  const probeHostsAndPods = async (namespace: string): Promise<Evidence> => {
    await using _ = agents;
    const [connected, plugin] = await Promise.all([
      withStep(options, "host-pods", () => connectNodes(options, namespace, agents, signal)),
      detectPlugin(access.kube),
    ]);
    const hosts = new Map(connected.flatMap(({ node, host }) => (host ? [[node.name, host] as const] : [])));
    const nodes = await addHealth(
      hosts,
      connected.map(({ node }) => node),
    );
    const paths = deriveHostPaths(
      nodes,
      connected.flatMap(({ network }) => network ?? []),
      plugin,
    );
    const policySkipReason = await getPolicySkipReason(access.kube, paths);
    const hostEvidence = withStep(options, "hosts", () => probeHostPaths(paths, hosts, nodes, timeoutSeconds));
    const evidence = await probeCluster({ ...options, nodes, hosts, hostEvidence, policySkipReason });
    return { ...evidence, notes: [describeNetwork(paths)] };
  };
  // A failed webhook rejects these pods too, and is then reported by the check without them.
  return withNamespace(access, "privileged", probeHostsAndPods).catch((error) =>
    parseWebhookFailure(error) ? probeWithoutHosts(options) : Promise.reject(error),
  );
}

/** Reads each host's sysctls before any probe pod starts, since a CNI plugin turns forwarding on. */
async function connectNodes(
  { access, nodes, image, timeoutSeconds }: ClusterProbeOptions,
  namespace: string,
  agents: PodAgents,
  signal: AbortSignal,
): Promise<ConnectedNode[]> {
  // A pod on the host's network also starts on a node that is NotReady for lack of a network plugin.
  const candidates = nodes.filter(({ pods }) => !(pods && "failureKind" in pods && pods.failureKind === "timeout"));
  const pods = await startHostPods(access, namespace, {
    nodes: listNames(candidates),
    image,
    kubeletTimeoutSeconds: getKubeletTimeoutSeconds(timeoutSeconds),
    isRecovering: watchRecovery(access.kube),
  });
  const connections = nodes.map(async (node): Promise<ConnectedNode> => {
    const { pod, state } = pods.get(node.name) ?? {};
    if (!pod || !state) return { node };
    if ("failureKind" in state) return { node: { ...node, pods: node.pods ?? state } };
    if ("full" in state) return { node: { ...node, healthFailure: state.full } };
    try {
      const host = await agents.launch(node.name, pod, signal);
      const [remoteSubnet] = nodes.find((other) => other !== node && other.podCidrs.length > 0)?.podCidrs ?? [];
      const network = await host.call("inspectPodNetwork", {
        address: node.addresses[0] ?? "",
        podCidrs: node.podCidrs,
        remotePodAddress: remoteSubnet && getAddressAt(remoteSubnet, 1),
        sysctls: SYSCTL_KEYS,
      });
      return { node: { ...node, link: network.link, sysctls: network.sysctls }, host, network };
    } catch (error) {
      // The probe of the path to the kubelet reports that fault itself.
      return { node: error instanceof ExecOpenError ? node : { ...node, healthFailure: getErrorMessage(error) } };
    }
  });
  const connected = await Promise.all(connections);
  signal.throwIfAborted();
  return connected;
}

/** A network without a policy engine is a fault only in a cluster that has policies. */
async function getPolicySkipReason(kube: Kube, { network }: HostPaths): Promise<string | undefined> {
  if (network.plugin !== "flannel" && network.plugin !== UNKNOWN_PLUGIN) return undefined;
  const policies = await kube.list<V1NetworkPolicy>("/apis/networking.k8s.io/v1/networkpolicies");
  const hasPolicies = policies.some(({ metadata }) => !metadata?.namespace?.startsWith("hawser-check-"));
  return hasPolicies ? undefined : "the cluster has no NetworkPolicy, and no known policy engine";
}

function describeNetwork({ network, flows }: HostPaths): string {
  const plugin = network.plugin === UNKNOWN_PLUGIN ? "not recognized" : network.plugin;
  const transports = flows
    .filter(({ name }) => network.podFlows.includes(name))
    .map(({ name, protocol, fromPort }) =>
      fromPort ? `${name} on ${String(protocol).toUpperCase()} ${fromPort}` : name,
    );
  return `The network plugin is ${plugin}. Between nodes it uses ${formatList(transports) || "no tunnel that was detected"}.`;
}
