import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { computeMedian } from "../../../bench/measure.ts";
import { type TestCluster, waitUntil } from "./cluster.ts";
import { buildWebPodSpec, startWebPod } from "./pods.ts";

const NAMESPACE = "measure";
const POD_START_COUNT = 7;
const METER = readFileSync(join(import.meta.dirname, "traffic-meter.cjs"), "utf8");

/** A script that runs the meter on the host's Node.js, in the network namespace of `pod`. */
function buildMeterScript(pod: string, argument: string, launcher = "") {
  return `cat >/run/meter.cjs <<'END'\n${METER}END
    pid=$(grep -lszx HOSTNAME=${pod} /proc/[0-9]*/environ | head -n 1 | cut -d/ -f3)
    ${launcher} nsenter --target $pid --net /opt/hawser/runtime/bin/node /run/meter.cjs ${argument}`;
}

/** From the API's response to the creation of a pod until the API shows it running. */
async function measurePodStart(cluster: TestCluster, name: string) {
  const path = `/api/v1/namespaces/${NAMESPACE}/pods`;
  await cluster.kube.create(path, { metadata: { name }, spec: buildWebPodSpec({ nodeName: "w-1" }) });
  const start = performance.now();
  while ((await cluster.kube.get<V1Pod>(`${path}/${name}`))?.status?.phase !== "Running") await sleep(50);
  return performance.now() - start;
}

/** Between a pod on cp-1 and one on w-1, which a NetworkPolicy isolates. */
export async function measurePodNetwork(cluster: TestCluster): Promise<Record<string, number>> {
  const [address] = await Promise.all([
    startWebPod(cluster, NAMESPACE, "meter-server", "w-1"),
    startWebPod(cluster, NAMESPACE, "meter-client", "cp-1"),
  ]);
  await cluster.kube.apply({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "from-client", namespace: NAMESPACE },
    spec: { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: { app: "meter-client" } } }] }] },
  });
  await cluster.sh("w-1", buildMeterScript("meter-server", "server", "systemd-run --quiet --unit meter"));
  const podStarts: number[] = [];
  for (let index = 0; index < POD_START_COUNT; index++) podStarts.push(await measurePodStart(cluster, `pod-${index}`));
  const output = await waitUntil("the meter", () => cluster.sh("cp-1", buildMeterScript("meter-client", address)));

  await cluster.sh("w-1", "systemctl stop meter; rm /run/meter.cjs");
  await cluster.sh("cp-1", "rm /run/meter.cjs");
  await cluster.kube.remove(`/api/v1/namespaces/${NAMESPACE}`);
  return { ...JSON.parse(output), podStartMilliseconds: Math.round(computeMedian(podStarts)) };
}
