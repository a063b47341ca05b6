/** The host's part of the health gate. */
import type { V1Container, V1Pod, V1TokenReview } from "@kubernetes/client-node";
import { Kube } from "../../../kube/client.ts";
import { BALANCER, PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS } from "../../../protocol/rpc.ts";
import { PORTS } from "../../../spec/ports.ts";
import { joinHostPort } from "../../../util/address.ts";
import { HawserError } from "../../../util/errors.ts";
import { waitFor } from "../../../util/wait.ts";
import { runCommand, signal } from "../../command.ts";
import { type DaemonStatus, readDaemonStatus } from "../../controllers/status.ts";
import { checkRuntime, findPodProcess } from "../../cri.ts";
import { FaultMonitor } from "../../fault-monitor.ts";
import { readText } from "../../files.ts";
import { type Attempt, isListening } from "../../probe/attempt.ts";
import { requireRecord } from "../../record.ts";
import { readMainPid } from "../../systemd.ts";
import { localApi } from "./api.ts";
import { checkHttpOk, readPod } from "./static-pods.ts";

/** The components are healthy by then, so this allows only for a transient fault. */
const PROBE_TIMEOUT_SECONDS = 5;

let monitor: FaultMonitor | undefined;

const readStaticPod = (name: string): V1Pod | undefined => readPod(`${PATHS.manifests}/${name}.yaml`);

export interface LocalHealthRequest {
  timeoutSeconds: number;
  /** Whether the agent's token was valid before the change. */
  hasValidToken: boolean;
  /** The agent's controllers that must be in sync. Absent for an agent that reports no status. */
  syncedControllers?: string[];
}

/** Waits for containerd, the kubelet, the agent and the static pods, as far as this host can check them. */
export async function awaitLocalHealth({
  timeoutSeconds,
  hasValidToken,
  syncedControllers,
}: LocalHealthRequest): Promise<void> {
  const isControlPlane = requireRecord().node?.controlPlane;
  monitor = new FaultMonitor(Object.values(UNITS), [BALANCER, ...(isControlPlane ? COMPONENTS : [])]);
  const options = { timeoutSeconds, signal, findFault };
  await waitFor("containerd", options, checkRuntime);
  await waitFor("the API balancer", options, checkBalancer);
  if (syncedControllers) await waitFor("the agent to be in sync", options, () => checkAgent(syncedControllers));
  if (!isControlPlane) return;
  for (const component of COMPONENTS) {
    const urls = readStaticPod(component)?.spec?.containers.flatMap(listProbeUrls) ?? [];
    await waitFor(
      `${component} to pass the kubelet's probes`,
      { ...options, timeoutSeconds: PROBE_TIMEOUT_SECONDS },
      () => Promise.all(urls.map(checkHttpOk)),
    );
  }
  if (hasValidToken) await checkTokenAcceptance();
}

/** A crash loop since `awaitLocalHealth` began. */
export async function findFault(): Promise<string | undefined> {
  return monitor?.findFault();
}

async function readRunningDaemonStatus(): Promise<DaemonStatus | undefined> {
  const status = readDaemonStatus();
  return status?.pid === (await readMainPid(UNITS.agent)) ? status : undefined;
}

/** Returns undefined if no running agent reports a status. */
export async function listSyncedControllers(): Promise<string[] | undefined> {
  const status = await readRunningDaemonStatus();
  return status && Object.keys(status.controllers).filter((name) => status.controllers[name] === null);
}

async function checkAgent(controllers: string[]): Promise<void> {
  const status = await readRunningDaemonStatus();
  if (!status) throw new Error(`${UNITS.agent} has not reported its status`);
  const failing = controllers.find((name) => status.controllers[name]);
  if (failing) throw new Error(`controller "${failing}": ${status.controllers[failing]}`);
}

/** By UID, because the pod that it replaces may still hold the port. */
async function checkBalancer(): Promise<void> {
  const uid = readStaticPod(BALANCER)?.metadata?.uid;
  if (!uid) return;
  await findPodProcess(uid, "container");
  if (!(await isListening("127.0.0.1", PORTS.balancer))) throw new Error(`port ${PORTS.balancer} is closed`);
}

/** The kubelet sends these without credentials, and restarts a container that fails them. */
export function listProbeUrls({ livenessProbe, readinessProbe, ports }: V1Container): string[] {
  return [livenessProbe, readinessProbe].flatMap((probe) => {
    if (!probe?.httpGet) return [];
    const { scheme = "HTTP", host = "127.0.0.1", port, path = "/" } = probe.httpGet;
    const portNumber = ports?.find(({ name }) => name === port)?.containerPort ?? Number(port);
    return `${scheme.toLowerCase()}://${joinHostPort(host, portNumber)}${path}`;
  });
}

/** Clients move to the other API servers, so a rejection would otherwise show only after the last one had changed. */
async function checkTokenAcceptance(): Promise<void> {
  const { status } = await new Kube(localApi).create<V1TokenReview>("/apis/authentication.k8s.io/v1/tokenreviews", {
    spec: { token: readText(PATHS.token)?.trim() },
  });
  if (status?.authenticated) return;
  throw new HawserError(`the API server rejects the service account tokens that are in use: ${status?.error}`, {
    fix: "Tokens in use have the old audience, which by default is the issuer. Keep it in api-audiences.",
  });
}

export interface PodAttempts {
  podUid: string;
  attempts: Attempt[];
  timeoutSeconds: number;
}

/** As `attempt`, from inside a pod's network namespace. The pod's image then needs no tools. */
export async function attemptFromPod({ podUid, ...request }: PodAttempts): Promise<(string | null)[]> {
  const namespace = `--net=/proc/${await findPodProcess(podUid, "sandbox")}/ns/net`;
  // This session's own executables: the installed agent may be an older one.
  const command = [`/proc/${process.pid}/exe`, process.argv[1] ?? PATHS.agent, "attempt", JSON.stringify(request)];
  return JSON.parse(await runCommand("nsenter", [namespace, ...command]));
}
