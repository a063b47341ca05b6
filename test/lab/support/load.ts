import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1ConfigMap } from "@kubernetes/client-node";
import { parse, stringify } from "yaml";
import type { Kube } from "../../../src/kube/client.ts";
import { loadKubeClient } from "../../../src/kube/kubeconfig.ts";
import type { TestCluster } from "./cluster.ts";

const CONFIG_MAPS_PATH = "/api/v1/namespaces/default/configmaps";

/** One client for each control plane, as a balancer in front of them would have. */
export function createClients(cluster: TestCluster, hosts: string[]): Promise<Kube[]> {
  const config = parse(readFileSync(cluster.lab.kubeconfig, "utf8"));
  return Promise.all(
    hosts.map((host) => {
      config.clusters[0].cluster.server = `https://${cluster.address(host)}:6443`;
      const path = `${cluster.lab.dir}/kubeconfig-${host}`;
      writeFileSync(path, stringify(config));
      return loadKubeClient(path);
    }),
  );
}

/** Repeats `action` until the function that it returns is called. Fails over to the next client on an error or a timeout. */
export function repeatUntilStopped(
  clients: Kube[],
  action: (kube: Kube, round: number) => Promise<unknown>,
  intervalMs = 100,
) {
  const stats = { done: 0, failed: 0, longestGapMs: 0 };
  let isRunning = true;
  const loop = (async () => {
    let last = performance.now();
    for (let round = 0; isRunning; round++) {
      const kube = clients[stats.failed % clients.length] as Kube;
      if (
        await Promise.race([
          action(kube, round).then(
            () => true,
            () => false,
          ),
          sleep(2000, false),
        ])
      ) {
        stats.done++;
        stats.longestGapMs = Math.max(stats.longestGapMs, performance.now() - last);
        last = performance.now();
      } else stats.failed++;
      await sleep(intervalMs);
    }
  })();
  return async () => {
    isRunning = false;
    await loop;
    return stats;
  };
}

/** Keeps creating ConfigMaps, and notes each that the API acknowledges. */
export function startWriter(clients: Kube[], prefix = "write") {
  const acknowledged: string[] = [];
  const stop = repeatUntilStopped(clients, async (kube, round) => {
    const name = `${prefix}-${round}`;
    await kube.create(CONFIG_MAPS_PATH, { metadata: { name } });
    acknowledged.push(name);
  });
  return { acknowledged, stop };
}

export async function listLostWrites(kube: Kube, acknowledged: string[]) {
  const storedNames = new Set((await kube.list<V1ConfigMap>(CONFIG_MAPS_PATH)).map(({ metadata }) => metadata?.name));
  return acknowledged.filter((name) => !storedNames.has(name));
}
