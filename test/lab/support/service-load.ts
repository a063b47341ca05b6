/** A Service, and a stream of requests to it from the host `outsider`. */
import { expect } from "vitest";
import { execOnHost } from "../../../src/lab/index.ts";
import { type TestCluster, waitUntil } from "./cluster.ts";
import { createClients, listLostWrites, startWriter } from "./load.ts";
import { buildWebPodSpec, WEB_PORT } from "./pods.ts";

const NODE_PORT = 30080;

export async function startService(cluster: TestCluster) {
  const metadata = { name: "web", namespace: "default" };
  const labels = { app: "web" };
  const selector = { matchLabels: labels };
  const container = {
    readinessProbe: { httpGet: { path: "/", port: WEB_PORT }, periodSeconds: 1 },
    lifecycle: { preStop: { exec: { command: ["sleep", "3"] } } },
  };
  const template = { metadata: { labels }, spec: buildWebPodSpec({ terminationGracePeriodSeconds: 10 }, container) };
  const ports = [{ port: 80, targetPort: WEB_PORT, nodePort: NODE_PORT }];
  await cluster.kube.apply({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata,
    spec: { replicas: 3, selector, template },
  });
  await cluster.kube.apply({
    apiVersion: "v1",
    kind: "Service",
    metadata,
    spec: { type: "NodePort", selector: labels, ports },
  });
  await cluster.kube.apply({
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata,
    spec: { minAvailable: 2, selector },
  });
  await cluster.kubectl(["rollout", "status", "deployment/web", "--timeout=120s"]);
}

/** From outside, through every node in turn, also while that node is being upgraded. Prints a line for each request. */
export async function startRequestLoop(cluster: TestCluster, hosts: string[]) {
  const urls = hosts.map((host) => `http://${cluster.address(host)}:${NODE_PORT}`).join(" ");
  await waitUntil("the Service", () => cluster.sh("outsider", `for url in ${urls}; do curl -fsm 2 $url; done`));
  const script = `rm -f /tmp/stop; until [ -e /tmp/stop ]; do for url in ${urls}; do
    curl -fsSm 5 -o /dev/null $url 2>&1 && echo ok || echo "$url at $(date +%T)"; sleep 0.1; done; done`;
  const requestLoop = execOnHost(cluster.lab, "outsider", ["sh", "-c", script]);
  return async () => {
    await cluster.sh("outsider", "touch /tmp/stop");
    return (await requestLoop).stdout.split("\n");
  };
}

/** No request through any of `hosts` may fail during `operation`, and no acknowledged write may be lost. */
export async function runUnderLoad(cluster: TestCluster, hosts: string[], operation: () => Promise<unknown>) {
  const stopRequests = await startRequestLoop(cluster, hosts);
  const controlPlanes = hosts.filter((name) => name.startsWith("cp-"));
  const writer = startWriter(await createClients(cluster, controlPlanes), `write-${Date.now()}`);
  const [outcome] = await Promise.allSettled([operation()]);
  const [requests] = await Promise.all([stopRequests(), writer.stop()]);
  if (outcome.status === "rejected") throw outcome.reason;
  expect(new Set(requests)).toEqual(new Set(["ok"]));
  expect(writer.acknowledged.length).toBeGreaterThan(0);
  expect(await listLostWrites(cluster.kube, writer.acknowledged)).toEqual([]);
}
