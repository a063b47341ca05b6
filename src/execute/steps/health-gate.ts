/** The checks that a node must pass after a change, before the change is applied to another node. */

import type { V1Lease, V1Node } from "@kubernetes/client-node";
import type { Host } from "../../agent/rpc/client.ts";
import type { Cause } from "../../diagnostics/causes.ts";
import type { Kube } from "../../kube/client.ts";
import { getNotReadyReason } from "../../kube/nodes.ts";
import type { PlanContext } from "../../plan/context.ts";
import { getEtcdAlarm } from "../../plan/preconditions/etcd.ts";
import { changesControlPlane, type ReachableNodeState } from "../../plan/schedule.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import { FaultError, type WaitOptions, waitFor } from "../../util/wait.ts";
import { canBeProbed, listServiceProbes, probeNode, SETTLE_SECONDS } from "../network-checks.ts";
import type { Run } from "../run.ts";
import { awaitEndpointController } from "./controllers.ts";
import { deleteGatePod, findPodBlocker, startGatePod } from "./gate-pod.ts";
import { probeKubeletApi } from "./serving.ts";

const BASELINE_DNS_TIMEOUT_SECONDS = 2;
const KUBELET_API_TIMEOUT_SECONDS = 15;

/** Failures that predate the change, and therefore do not fail the gate. */
export interface Baseline {
  /** Why no pod can be started on the node. */
  podBlocker?: string;
  /** The only DNS pod may be waiting for this node. */
  canResolveNames: boolean;
  /** Whether the API server reaches the kubelet, as logs and exec need. */
  canReachKubelet: boolean;
  /** Absent if the agent is stopped, or is of a release that reports no status. */
  syncedControllers?: string[];
}

export interface Expectation {
  /** The Kubernetes release that the kubelet must report. */
  version?: string;
  /** A Node stays Ready for a while after its kubelet stops, so a restarted kubelet must also renew its lease. */
  needsHeartbeat: boolean;
}

function buildAttempts({ spec }: PlanContext, nodeName: string) {
  return listServiceProbes(spec, nodeName).map(({ kind, address, port = 0, name }) => ({
    method: kind === "dns" ? ("resolve" as const) : ("connect" as const),
    address,
    port,
    name,
  }));
}

/** A control plane's own, since the others would hide what its new flags break. */
function selectApiServer(run: Run, nodeName: string): Host {
  return run.pkiHolders.has(nodeName) ? run.host(nodeName) : run.controlPlane();
}

export async function measureBaseline(run: Run, context: PlanContext, nodeName: string): Promise<Baseline> {
  const attempts = buildAttempts(context, nodeName).filter(({ method }) => method === "resolve");
  const alarm = getEtcdAlarm(context.observed);
  const [podBlocker, [dnsFailure], kubeletFailure, syncedControllers] = await Promise.all([
    // An unavailable API does not exempt the node from the pod check.
    alarm ? `etcd has the alarm ${alarm}` : findPodBlocker(run, nodeName).catch(() => undefined),
    run.host(nodeName).call("attempt", { attempts, timeoutSeconds: BASELINE_DNS_TIMEOUT_SECONDS }),
    probeKubeletApi(selectApiServer(run, nodeName), nodeName),
    run.host(nodeName).call("listSyncedControllers"),
  ]);
  if (podBlocker) run.note(`${nodeName} is verified without a new pod: ${podBlocker}.`);
  return { podBlocker, canResolveNames: dnsFailure === null, canReachKubelet: !kubeletFailure, syncedControllers };
}

/** Throws, with the relevant log line, unless the node is functional. */
export async function passHealthGate(
  run: Run,
  context: PlanContext,
  nodeState: ReachableNodeState,
  baseline: Baseline,
  { version, needsHeartbeat }: Expectation,
): Promise<void> {
  const { node, state, live } = nodeState;
  const host = run.host(node.name);
  const timeoutSeconds = context.spec.upgrade.timeoutSeconds;
  const options = { timeoutSeconds, signal: run.signal, findFault: () => host.call("findFault") };
  // Under an alarm no lease can be renewed.
  const shouldCheckLease = needsHeartbeat && !getEtcdAlarm(context.observed);
  const lastRenewal = shouldCheckLease && (await readLeaseRenewal(run.kube, node.name));
  const hasValidToken = state.token?.nodeUid === live?.metadata?.uid && (state.token?.expires ?? 0) > context.now;
  await host.call("awaitLocalHealth", { timeoutSeconds, hasValidToken, syncedControllers: baseline.syncedControllers });
  // A pod that the kubelet reports as running also counts as a heartbeat.
  const hasStartedPod =
    !baseline.podBlocker &&
    (await verifyNewPod(node.controlPlane ? run.withApiServer(node.name) : run, context, node.name, baseline, options));
  await waitFor("the node to be Ready", options, async () => {
    if (lastRenewal && !hasStartedPod && (await readLeaseRenewal(run.kube, node.name)) === lastRenewal)
      throw new Error("the kubelet has not renewed its lease");
    const current = await run.kube.get<V1Node>(`/api/v1/nodes/${node.name}`);
    const notReadyReason = getNotReadyReason(current);
    if (notReadyReason) throw new Error(notReadyReason);
    if (version && !runsVersion(current, version))
      throw new Error(`the kubelet still runs ${current?.status?.nodeInfo?.kubeletVersion}`);
  });
  if (baseline.canReachKubelet) {
    await waitFor(
      "the API server to reach the kubelet",
      { ...options, timeoutSeconds: KUBELET_API_TIMEOUT_SECONDS },
      async () => {
        const failure = await probeKubeletApi(selectApiServer(run, node.name), node.name);
        if (failure) throw new Error(failure);
      },
    );
  }
  // A standby passes its probes without having started any controller.
  const hasControllerOverrides = "controllerManager" in context.spec.overrides.kubeadm.clusterConfiguration;
  if (hasControllerOverrides && changesControlPlane(nodeState) && !baseline.podBlocker)
    await awaitEndpointController(run, node.name);
  await probeNode(run, context, node.name);
}

/** Returns whether the pod has run. */
async function verifyNewPod(
  run: Run,
  context: PlanContext,
  nodeName: string,
  { canResolveNames }: Baseline,
  options: WaitOptions,
): Promise<boolean> {
  const failUnlessTolerated = (cause: Cause, message: string): undefined => {
    run.signal.throwIfAborted();
    if (!context.requests.tolerate?.includes(cause)) throw new HawserError(`${message} [${cause}]`);
    run.note(`Tolerated: ${nodeName}: ${message} [${cause}]`);
  };
  try {
    const podUid = await startGatePod(run, nodeName, options).catch((error) => {
      if (error instanceof FaultError) throw error;
      return failUnlessTolerated("pod-not-started", getErrorMessage(error));
    });
    if (!podUid || !canBeProbed(context)) return Boolean(podUid);
    const attempts = buildAttempts(context, nodeName).filter(({ method }) => method !== "resolve" || canResolveNames);
    const timeoutSeconds = Math.min(SETTLE_SECONDS, options.timeoutSeconds);
    const [serviceFailure, dnsFailure] = await run
      .host(nodeName)
      .call("attemptFromPod", { podUid, attempts, timeoutSeconds });
    if (serviceFailure)
      failUnlessTolerated("service-proxy-down", `a new pod does not reach the API's Service: ${serviceFailure}`);
    if (dnsFailure) failUnlessTolerated("dns", `a new pod cannot resolve a name: ${dnsFailure}`);
    return true;
  } finally {
    // If the API is down, the gate that follows the rollback deletes it.
    await deleteGatePod(run, nodeName).catch(() => {});
  }
}

/** A build may add a suffix of its own. */
export function runsVersion(node: V1Node | undefined, version: string): boolean {
  return node?.status?.nodeInfo?.kubeletVersion.split(/[-+]/)[0] === `v${version}`;
}

async function readLeaseRenewal(kube: Kube, nodeName: string): Promise<unknown> {
  const lease = await kube.get<V1Lease>(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${nodeName}`);
  return lease?.spec?.renewTime;
}
