import { readFile } from "node:fs/promises";
import { Agent, get } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1DaemonSet, V1NodeList, V1PodList } from "@kubernetes/client-node";
import { parse } from "yaml";
import { getDiskPath } from "../src/lab/disk.ts";
import { getHostByName, type Lab } from "../src/lab/index.ts";

const POLL_MS = 100;

/**
 * Resolves when all nodes are Ready, kube-proxy is rolled out and a CoreDNS pod is ready. It starts no process and
 * keeps one connection, so that polling adds negligible load to the measured run.
 */
export async function waitForClusterReady(lab: Lab, signal: AbortSignal): Promise<void> {
  let agent: Agent | undefined;
  let lastError: unknown;
  try {
    while (!signal.aborted) {
      try {
        agent ??= await createAdminAgent(lab);
        return await assertReady(lab, agent, signal);
      } catch (error) {
        if (!signal.aborted) lastError = error;
        await sleep(POLL_MS);
      }
    }
    throw new Error(`The cluster did not become ready: ${lastError}`);
  } finally {
    agent?.destroy();
  }
}

async function createAdminAgent(lab: Lab): Promise<Agent> {
  const path = join(getDiskPath(lab, getHostByName(lab, "cp-1")), "upper/etc/kubernetes/admin.conf");
  const { clusters, users } = parse(await readFile(path, "utf8"));
  return new Agent({
    keepAlive: true,
    ca: Buffer.from(clusters[0].cluster["certificate-authority-data"], "base64"),
    cert: Buffer.from(users[0].user["client-certificate-data"], "base64"),
    key: Buffer.from(users[0].user["client-key-data"], "base64"),
  });
}

async function assertReady(lab: Lab, agent: Agent, signal: AbortSignal): Promise<void> {
  const read = <T>(path: string): Promise<T> =>
    new Promise((resolve, reject) => {
      get({ host: getHostByName(lab, "cp-1").ipv4, port: 6443, path, agent, signal }, (response) => {
        const isOk = response.statusCode === 200;
        json(response).then(
          (body) => (isOk ? resolve(body as T) : reject(new Error(`${path}: HTTP ${response.statusCode}`))),
          reject,
        );
      }).on("error", reject);
    });
  const isReady = (object: { status?: { conditions?: { type: string; status: string }[] } }): boolean =>
    object.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
  const nodeCount = lab.controlPlanes + lab.workers;

  const { status } = await read<V1DaemonSet>("/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy");
  if (status?.numberAvailable !== nodeCount || status.updatedNumberScheduled !== nodeCount) {
    throw new Error("kube-proxy is not rolled out");
  }
  const dns = await read<V1PodList>("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dkube-dns");
  if (!dns.items.some(isReady)) throw new Error("no CoreDNS pod is ready");
  const nodes = await read<V1NodeList>("/api/v1/nodes");
  if (nodes.items.filter(isReady).length !== nodeCount) throw new Error("not all nodes are Ready");
}
