import { randomBytes } from "node:crypto";
import type { CoreV1Event, V1Namespace, V1Pod, V1Service } from "@kubernetes/client-node";
import { sumBy } from "es-toolkit";
import pLimit from "p-limit";
import { buildServiceAccount, CHECK_LABEL } from "../../blueprint/objects.ts";
import { hasStatus, type Kube, withQuery } from "../../kube/client.ts";
import { getObjectName } from "../../kube/nodes.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { RunOptions } from "../../util/events.ts";
import { waitFor } from "../../util/wait.ts";
import { groupValues } from "../group.ts";
import { withStep } from "../progress.ts";
import type { CheckedNode, PodFailure } from "../types.ts";
import type { Access } from "./access.ts";
import { type ClusterServices, discoverServices } from "./discover.ts";
import { watchKubeletLeases } from "./recovery.ts";
import {
  buildIngress,
  buildNamespace,
  buildPod,
  buildPolicies,
  buildServices,
  getPodName,
  LIFETIME_SECONDS,
  type PodSecurityLevel,
  type Role,
} from "./workload.ts";

export const MAX_CONCURRENT_REQUESTS = 32;
const START_TIMEOUT_SECONDS = 120;
/** The timeout for a kubelet that renews its lease but reports nothing about its pod. */
const SLOW_KUBELET_SECONDS = 45;
const ROLES: Role[] = ["server", "client"];

/** `full` means that the node has no capacity for a pod, which is not a network fault. */
export type PodState = NonNullable<CheckedNode["pods"]> | { full: string };

type SinglePodState = { addresses: string[] } | PodFailure | { full: string };

export interface Deployed extends ClusterServices {
  namespace: string;
  /** How long the slowest of the pods that started took. */
  startSeconds: number;
  /** By node: the index in its pods' names, and their state. */
  pods: Map<string, { index: number; state: PodState }>;
  services: Record<string, { addresses: string[]; nodePort?: number }>;
}

export interface DeployOptions extends Pick<RunOptions, "onEvent"> {
  nodes: string[];
  image: string;
  /** Timeout for a kubelet's first status report on a pod. */
  kubeletTimeoutSeconds: number;
  /** While this returns true, `kubeletTimeoutSeconds` does not apply. */
  isRecovering(): Promise<boolean>;
}

/** Creates a namespace for the duration of `use`, and removes it even on failure. */
export async function withNamespace<T>(
  access: Access,
  podSecurity: PodSecurityLevel,
  use: (namespace: string) => Promise<T>,
): Promise<T> {
  const namespace = `hawser-check-${randomBytes(4).toString("hex")}`;
  const remove = access.prepareRemoval(`/api/v1/namespaces/${namespace}`);
  let isForbidden = false;
  try {
    await access.kube.create("/api/v1/namespaces", buildNamespace(namespace, podSecurity)).catch((cause) => {
      isForbidden = hasStatus(cause, 401, 403);
      const fix = "The check needs to create a namespace, and pods, Services and policies in it.";
      throw isForbidden ? new HawserError(getErrorMessage(cause), { fix, cause }) : cause;
    });
    // A controller would make it a moment later, and until then no pod is admitted.
    const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
    await createObject(access.kube, accounts, buildServiceAccount("default", namespace));
    return await use(namespace);
  } finally {
    if (!isForbidden) await remove();
  }
}

/** Starts two pods on each node for the duration of `use`. */
export function withProbePods<T>(
  access: Access,
  options: DeployOptions,
  use: (deployed: Deployed) => Promise<T>,
): Promise<T> {
  const { kube } = access;
  const discovery = discoverServices(kube);
  discovery.catch(() => {});
  const deploy = async (namespace: string): Promise<Deployed> => {
    const clusterServices = await discovery;
    const [services] = await Promise.all([
      createProbeObjects(kube, namespace, options, clusterServices),
      removeStaleNamespaces(kube),
    ]);
    return { ...clusterServices, namespace, services, ...(await waitForPods(access, namespace, options, ROLES)) };
  };
  return withNamespace(access, "restricted", async (namespace) =>
    use(await withStep(options, "start", () => deploy(namespace))),
  );
}

/** A 409 is from this check: the namespace is new, and a request may have been retried on another API server. */
export function createObject<T>(
  kube: Kube,
  path: string,
  object: { metadata: { name: string } },
): Promise<T | undefined> {
  return kube.create<T>(path, object).catch((error) => {
    if (!hasStatus(error, 409)) throw error;
    return kube.get<T>(`${path}/${object.metadata.name}`);
  });
}

async function createProbeObjects(
  kube: Kube,
  namespace: string,
  { nodes, image }: DeployOptions,
  { ingress }: ClusterServices,
): Promise<Deployed["services"]> {
  const core = `/api/v1/namespaces/${namespace}`;
  const networking = `/apis/networking.k8s.io/v1/namespaces/${namespace}`;
  await Promise.all(buildPolicies().map((policy) => createObject(kube, `${networking}/networkpolicies`, policy)));
  const pods = ROLES.flatMap((role) => nodes.map((node, index) => buildPod(role, index, node, image)));
  const [services] = await Promise.all([
    Promise.all(buildServices().map((service) => createObject<V1Service>(kube, `${core}/services`, service))),
    pLimit(MAX_CONCURRENT_REQUESTS).map(pods, (pod) => createObject(kube, `${core}/pods`, pod)),
    ingress && createObject(kube, `${networking}/ingresses`, buildIngress(namespace, ingress.className)),
  ]);
  return Object.fromEntries(
    services.map((service = {}) => [
      getObjectName(service),
      { addresses: service.spec?.clusterIPs ?? [], nodePort: service.spec?.ports?.[0]?.nodePort },
    ]),
  );
}

/** Removes the namespaces of checks that were killed before cleanup. */
async function removeStaleNamespaces(kube: Kube): Promise<void> {
  const path = withQuery("/api/v1/namespaces", { labelSelector: `${CHECK_LABEL}=true` });
  const namespaces = await kube.list<V1Namespace>(path).catch(() => []);
  const getCreationTime = ({ metadata }: V1Namespace): number =>
    new Date(metadata?.creationTimestamp ?? Number.NaN).getTime();
  // The newest namespace is this check's, so its creation time is the current time on the cluster's clock.
  const now = Math.max(...namespaces.map(getCreationTime));
  const expired = namespaces.filter(
    (item) => getObjectName(item).startsWith("hawser-check-") && now - getCreationTime(item) > LIFETIME_SECONDS * 1000,
  );
  await Promise.allSettled(expired.map((item) => kube.remove(`/api/v1/namespaces/${getObjectName(item)}`)));
}

/** Waits until each node's pods, one for each of `roles`, have started or failed. */
export async function waitForPods(
  { kube, signal }: Access,
  namespace: string,
  { nodes, kubeletTimeoutSeconds, isRecovering }: DeployOptions,
  roles: Role[],
): Promise<Pick<Deployed, "pods" | "startSeconds">> {
  const core = `/api/v1/namespaces/${namespace}`;
  const startTime = performance.now();
  const eventsPath = withQuery(`${core}/events`, { fieldSelector: "reason=FailedCreatePodSandBox" });
  const fatal = (error: unknown): boolean => hasStatus(error, 401, 403);
  const listLiveKubelets = watchKubeletLeases(kube);
  const startedNodes = new Set<string>();
  let startSeconds = 0;
  const pods = await waitFor(
    "the probe pods",
    { timeoutSeconds: START_TIMEOUT_SECONDS + 10, signal, fatal },
    async () => {
      const elapsedSeconds = (performance.now() - startTime) / 1000;
      const [{ items }, events] = await Promise.all([
        kube.listing(`${core}/pods`, ({ metadata, status }: V1Pod) => [metadata?.name, status] as const),
        elapsedSeconds > kubeletTimeoutSeconds / 2 ? kube.list<CoreV1Event>(eventsPath) : [],
      ]);
      const statuses = new Map(items);
      const failures = groupValues(events, ({ involvedObject }) => involvedObject.name ?? "");
      const isOverdue = elapsedSeconds > kubeletTimeoutSeconds && !(await isRecovering());
      const isGraceOver = elapsedSeconds > SLOW_KUBELET_SECONDS;
      const liveKubelets = isOverdue && !isGraceOver ? await listLiveKubelets() : new Set();
      const readPodState = (node: string, name: string): SinglePodState | undefined => {
        const podEvents = failures.get(name) ?? [];
        // A single sandbox failure may be transient.
        const isRepeated = sumBy(podEvents, ({ count = 1 }) => count) > 1 || isGraceOver;
        return getPodState(statuses.get(name), isRepeated ? podEvents.at(-1)?.message : undefined, {
          isKubeletTimedOut: isOverdue && !liveKubelets.has(node),
          isStartTimedOut: elapsedSeconds > START_TIMEOUT_SECONDS,
        });
      };
      const entries = nodes.map((node, index) => {
        const state = combinePodStates(roles.map((role) => readPodState(node, getPodName(role, index))));
        if (state && "addresses" in state && !startedNodes.has(node)) {
          startedNodes.add(node);
          startSeconds = elapsedSeconds;
        }
        return { node, index, state };
      });
      return new Map(
        entries.map(({ node, index, state }) => {
          if (!state) throw new Error(`the probe pods on ${node} are still starting`);
          return [node, { index, state }];
        }),
      );
    },
  );
  return { pods, startSeconds };
}

function combinePodStates(states: (SinglePodState | undefined)[]): PodState | undefined {
  const [server, client] = [states[0], states.at(-1)];
  if (server && !("addresses" in server)) return server;
  if (client && !("addresses" in client)) return client;
  return server && client && { addresses: server.addresses, clientAddresses: client.addresses };
}

/** Returns undefined while the pod may still start. */
export function getPodState(
  status: V1Pod["status"] = {},
  sandboxFailure: string | undefined,
  { isKubeletTimedOut, isStartTimedOut }: { isKubeletTimedOut: boolean; isStartTimedOut: boolean },
): SinglePodState | undefined {
  const { running, waiting, terminated } = status.containerStatuses?.[0]?.state ?? {};
  if (running && status.podIPs?.length) return { addresses: status.podIPs.map(({ ip }) => ip) };
  if (/^OutOf|^Evicted/.test(status.reason ?? "")) return { full: status.message ?? `${status.reason}` };
  if (/Image/.test(waiting?.reason ?? ""))
    return { failureKind: "image", reason: `${waiting?.message ?? waiting?.reason}` };
  if (terminated || status.phase === "Failed" || /Error$/.test(waiting?.reason ?? "")) {
    const reason =
      status.message ?? (terminated ?? waiting)?.message ?? `the container exited with code ${terminated?.exitCode}`;
    return { failureKind: "other", reason };
  }
  if (sandboxFailure) return { failureKind: "sandbox", reason: sandboxFailure };
  if (isKubeletTimedOut && !status.startTime)
    return { failureKind: "timeout", reason: "the kubelet does not start new pods" };
  return isStartTimedOut
    ? {
        failureKind: "other",
        reason: `the pod was still ${waiting?.reason ?? "pending"} after ${START_TIMEOUT_SECONDS} s`,
      }
    : undefined;
}
