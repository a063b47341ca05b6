import { existsSync, readFileSync, rmSync } from "node:fs";
import { get } from "node:http";
import { get as getHttps } from "node:https";
import { text } from "node:stream/consumers";
import type { V1Pod } from "@kubernetes/client-node";
import { parse } from "yaml";
import { parseImageVersion } from "../../../catalog/version.ts";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS, type ComponentName } from "../../../protocol/rpc.ts";
import { PORTS } from "../../../spec/ports.ts";
import { getErrorMessage, HawserError } from "../../../util/errors.ts";
import { FaultError, waitFor } from "../../../util/wait.ts";
import { runCommand, signal } from "../../command.ts";
import { listRunningContainers, signalContainer } from "../../cri.ts";
import { FaultMonitor } from "../../fault-monitor.ts";
import { makePrivateDirectory, readText, writeText } from "../../files.ts";
import { explainContainerFailure } from "../../logs.ts";
import { localApi } from "./api.ts";

type Components = readonly ComponentName[];

const GRACE_SECONDS = 30;
const KUBELET_STOP_TIMEOUT_SECONDS = 120;

export const getGeneratedPath = (component: ComponentName): string => `${PATHS.generated}/${component}.yaml`;
export const getManifestPath = (component: ComponentName): string => `${PATHS.manifests}/${component}.yaml`;

export function readPod(path: string): V1Pod | undefined {
  const text = readText(path);
  return text === undefined ? undefined : parse(text, { version: "1.1", logLevel: "silent" });
}

/** The version that the API server's manifest names. */
export function readApiServerVersion(): string | undefined {
  return /kube-apiserver:v([\d.]+)/.exec(readText(getManifestPath("kube-apiserver")) ?? "")?.[1];
}

/** The version that the image tag in an etcd manifest names. */
export function parseEtcdVersion(manifest = ""): string | undefined {
  return parseImageVersion(/\bimage: "?([^\s"]+)/.exec(manifest)?.[1] ?? "");
}

export function readEtcdVersion(): string | undefined {
  return parseEtcdVersion(readText(getManifestPath("etcd")));
}

/** Returns the response body. */
export function checkHttpOk(url: string): Promise<string> {
  // These serve on loopback, with self-signed certificates. Loading the default root CAs is slow.
  const options = { rejectUnauthorized: false, ca: [], agent: false, signal: AbortSignal.timeout(5000) };
  return new Promise((resolve, reject) => {
    (url.startsWith("https") ? getHttps : get)(url, options, (response) => {
      text(response).then((body) => {
        if (response.statusCode === 200) resolve(body);
        else
          reject(new Error(`${url} responds with ${response.statusCode} ${body.replace(/\s+/g, " ").slice(0, 200)}`));
      }, reject);
    }).on("error", reject);
  });
}

export function getEtcdMetricsUrl(): string {
  const url = /--listen-metrics-urls=([^\s,"]+)/.exec(readText(getManifestPath("etcd")) ?? "")?.[1];
  if (!url) throw new Error(`${getManifestPath("etcd")} is missing or has no --listen-metrics-urls`);
  return url.replace("0.0.0.0", "127.0.0.1");
}

const getEtcdHealthUrl = (): string => `${getEtcdMetricsUrl()}/health`;

/** Such as NOSPACE, under which etcd serves reads and refuses writes. */
export async function readEtcdAlarm(): Promise<string | undefined> {
  const error = await Promise.try(() => checkHttpOk(getEtcdHealthUrl())).catch(getErrorMessage);
  return /ALARM (\w+)/.exec(error)?.[1];
}

const HEALTH_CHECKS: Record<ComponentName, () => Promise<unknown>> = {
  // A member that is out of space still votes.
  etcd: async () => checkHttpOk(`${getEtcdHealthUrl()}?exclude=NOSPACE`),
  async "kube-apiserver"() {
    const { status, body } = await localApi({ method: "GET", path: "/readyz" });
    if (status !== 200)
      throw new Error(
        String(body)
          .match(/\[-\].*/g)
          ?.join("; ") ?? `/readyz returned HTTP ${status}`,
      );
  },
  "kube-controller-manager": () => checkHttpOk(`https://127.0.0.1:${PORTS.controllerManager}/healthz`),
  "kube-scheduler": () => checkHttpOk(`https://127.0.0.1:${PORTS.scheduler}/healthz`),
};

export async function listFailingComponents(): Promise<ComponentName[]> {
  if (!existsSync(getManifestPath("etcd"))) return [...COMPONENTS];
  const outcomes = await Promise.allSettled(COMPONENTS.map((component) => HEALTH_CHECKS[component]()));
  return COMPONENTS.filter((_, index) => outcomes[index]?.status === "rejected");
}

export async function awaitComponents({
  components,
  timeoutSeconds,
}: {
  components: Components;
  timeoutSeconds: number;
}): Promise<void> {
  const monitor = new FaultMonitor([UNITS.containerd, UNITS.kubelet], components);
  const options = { timeoutSeconds, signal, findFault: () => monitor.findFault() };
  for (const component of components) {
    await waitFor(component, options, HEALTH_CHECKS[component]).catch(async (error) => {
      if (error instanceof FaultError) throw error;
      throw new HawserError(`${getErrorMessage(error)}${await explainContainerFailure(component)}`, {
        fix: "Its log is under /var/log/pods; see also `journalctl -u kubelet`.",
      });
    });
  }
}

function filterChangedComponents(components: Components): ComponentName[] {
  return components.filter(
    (component) => readText(getManifestPath(component)) !== readText(getGeneratedPath(component)),
  );
}

export function listChangedComponents(): ComponentName[] {
  return filterChangedComponents(COMPONENTS);
}

/** Hands the generated manifests to the kubelet, and does not wait for their pods. */
export async function installManifests({ components }: { components: Components }): Promise<void> {
  const changed = filterChangedComponents(components);
  const replaced = changed.filter((component) => existsSync(getManifestPath(component)));
  if (replaced.length > 0) await stopComponents({ components: replaced, bypassesKubelet: true });
  for (const component of changed) {
    // If the kubelet created the directory, it would be world-readable.
    if (component === "etcd") makePrivateDirectory(PATHS.etcd);
    writeText(getManifestPath(component), readFileSync(getGeneratedPath(component), "utf8"), 0o600);
  }
  if (replaced.length > 0) await runCommand("systemctl", ["start", UNITS.kubelet]);
}

export interface StopRequest {
  components: Components;
  /**
   * Signals the containers directly and leaves the kubelet stopped, since one that has not reached the API since its
   * start stops no pod. Otherwise the kubelet stops them, and goes on serving the node's other pods.
   */
  bypassesKubelet?: boolean;
  graceSeconds?: number;
}

/** Waits for the pods to stop. Until then their health could be mistaken for that of the pods which replace them. */
export async function stopComponents({
  components,
  bypassesKubelet,
  graceSeconds = GRACE_SECONDS,
}: StopRequest): Promise<void> {
  const awaitStop = (timeoutSeconds: number): Promise<void> =>
    waitFor(`${components.join(", ")} to stop`, { timeoutSeconds, signal }, async () => {
      if ((await listRunningContainers(...components)).length > 0) throw new Error("a container is still running");
    });
  const stopContainers = async (signalName: string, timeoutSeconds: number): Promise<void> => {
    // A container may exit before it is signalled.
    await Promise.allSettled((await listRunningContainers(...components)).map((id) => signalContainer(id, signalName)));
    await awaitStop(timeoutSeconds);
  };
  if (bypassesKubelet) {
    await runCommand("systemctl", ["stop", UNITS.kubelet]);
    await runCommand("systemctl", ["start", UNITS.containerd]);
  }
  for (const component of components) rmSync(getManifestPath(component), { force: true });
  if (!bypassesKubelet) return awaitStop(KUBELET_STOP_TIMEOUT_SECONDS);
  await stopContainers("SIGTERM", graceSeconds).catch(() => stopContainers("SIGKILL", GRACE_SECONDS));
}
