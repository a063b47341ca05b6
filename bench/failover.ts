import { setMaxListeners } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { get as getHttp } from "node:http";
import { get as getHttps } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { parse, stringify } from "yaml";
import { execOnHost, type Lab, labDown, labUp, startHost, stopHost } from "../src/lab/index.ts";
import { getHostByName } from "../src/lab/layout.ts";
import { detachHostLink } from "../src/lab/network.ts";
import { FLOATING } from "../src/protocol/floating-addresses.ts";
import { waitFor } from "../src/util/wait.ts";
import { getLinkAddress, moveAddresses } from "../test/lab/support/floating-addresses.ts";
import { formatDefaultInstance } from "./baseline/keepalived.ts";
import { getRunCount } from "./cluster-race.ts";
import { CLI, runHawserUp } from "./hawser.ts";
import { computeMedian, type Measurement } from "./measure.ts";

const DIR = join(tmpdir(), "hawser-bench-lab");
const HOSTS = ["cp-1", "cp-2", "cp-3"];
const INDEXES = { api: 10, service: 220, baseline: 9 };
const ATTEMPT_INTERVAL_MS = 25;
const TIMEOUT_MS = 15_000;

type Target = keyof typeof INDEXES;
const TARGETS = Object.keys(INDEXES) as Target[];

/**
 * From the holder's power cut to the first response on a new connection: through the API's address, through a Service's,
 * and through one that the distribution's keepalived holds with its default timers. One host holds all three.
 */
export default async function benchmarkFailover(): Promise<Measurement> {
  const runs: Record<Target, number[]> = { api: [], service: [], baseline: [] };
  await labDown(DIR);
  try {
    const lab = await labUp({ controlPlanes: 3, workers: 0, dir: DIR, source: "packages", report: console.error });
    await createCluster(lab);
    for (let run = 0; run < getRunCount(); run++) {
      const holder = HOSTS[run % HOSTS.length] ?? "";
      await Promise.all(HOSTS.map((host) => startHost(lab, host)));
      await waitFor("a healthy cluster", { timeoutSeconds: 180 }, () =>
        execa(process.execPath, [CLI, "status", "--exit-code", "--file", lab.clusterFile]),
      );
      const addresses = TARGETS.map((target) => getLinkAddress(lab, INDEXES[target]));
      await moveAddresses(lab, HOSTS, holder, addresses, [FLOATING.unit, "keepalived"]);
      // The restarted backups have then heard the holder, at a random point of each advertisement interval.
      await sleep(5000 + 1000 * Math.random());
      await Promise.all(TARGETS.map((target) => waitForResponse(lab, target)));
      for (const [target, seconds] of await timeFailover(lab, holder)) runs[target].push(seconds);
    }
  } finally {
    await labDown(DIR);
  }
  const [api = 0, service = 0, baseline = 0] = TARGETS.map((target) => computeMedian(runs[target]));
  return { ours: Math.max(api, service), baseline, unit: "s", api, service, runs };
}

async function createCluster(lab: Lab): Promise<void> {
  const file = parse(await readFile(lab.clusterFile, "utf8"));
  for (const node of file.nodes) node.roles = ["control-plane", "worker"];
  file.kubernetes.virtualIp = getLinkAddress(lab, INDEXES.api);
  file.loadBalancer = { addresses: [getLinkAddress(lab, INDEXES.service)] };
  file.ingress = { mode: "overlay", serviceType: "LoadBalancer" };
  await writeFile(lab.clusterFile, stringify(file));
  await runHawserUp(lab);
  for (const [index, host] of HOSTS.entries()) {
    const input = formatDefaultInstance(getLinkAddress(lab, INDEXES.baseline), 100 + 50 * index);
    await execOnHost(lab, host, ["sh", "-ec", "cat >/etc/keepalived/keepalived.conf; systemctl start keepalived"], {
      input,
    });
  }
}

/** The clock starts before the link is cut, so the time that the cut takes counts against both sides. */
async function timeFailover(lab: Lab, holder: string): Promise<(readonly [Target, number])[]> {
  const start = performance.now();
  await detachHostLink(lab, getHostByName(lab, holder));
  const timings = TARGETS.map(async (target) => {
    await waitForResponse(lab, target);
    return [target, (performance.now() - start) / 1000] as const;
  });
  const [results] = await Promise.all([Promise.all(timings), stopHost(lab, holder)]);
  console.error(results.map(([target, seconds]) => `${target}: ${seconds.toFixed(2)} s`).join(", "));
  return results;
}

/** Opens a new connection at every interval, so that the result does not depend on TCP's retransmission timer. */
function waitForResponse(lab: Lab, target: Target): Promise<void> {
  const host = getLinkAddress(lab, INDEXES[target]);
  const controller = new AbortController();
  const signal = AbortSignal.any([controller.signal, AbortSignal.timeout(TIMEOUT_MS)]);
  setMaxListeners(0, signal);
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  signal.addEventListener("abort", () => reject(new Error(`${target} did not respond in ${TIMEOUT_MS / 1000} s`)));
  const timer = setInterval(() => {
    const request =
      target === "service"
        ? getHttp({ host, agent: false, signal })
        : getHttps({ host, port: 6443, path: "/version", rejectUnauthorized: false, agent: false, signal });
    request.on("response", () => resolve()).on("error", () => {});
  }, ATTEMPT_INTERVAL_MS);
  return promise.finally(() => {
    clearInterval(timer);
    controller.abort();
  });
}
