import { cpus } from "node:os";
import type { Lab, LabOptions } from "../src/lab/index.ts";
import { createWithKubeadm } from "./baseline/create.ts";
import { waitForClusterReady } from "./cluster-ready.ts";
import { runHawserUp } from "./hawser.ts";
import { computeMedian, type Measurement } from "./measure.ts";
import { withStagedHosts } from "./staged-hosts.ts";

const CREATE_TIMEOUT_MS = 300_000;

export const HA = { controlPlanes: 3, workers: 3 };
export const SMALL = { controlPlanes: 1, workers: 2 };

/** Seconds from the start until the cluster was seen ready, and until the installer returned. */
export interface Timing {
  ready: number;
  exit: number;
  /** Seconds that this machine's cores were busy until the cluster was ready, added up. */
  cpu: number;
}

function getCpuSeconds(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0) / 1000;
}

export function getRunCount(defaultCount = 3): number {
  const runs = Number(process.env.RUNS ?? defaultCount);
  if (!Number.isInteger(runs) || runs < 1)
    throw new RangeError(`RUNS takes a positive number, not ${process.env.RUNS}`);
  return runs;
}

export async function timeCreate(lab: Lab, create: (lab: Lab) => Promise<void>): Promise<Timing> {
  const watchController = new AbortController();
  const deadline = setTimeout(() => watchController.abort(), CREATE_TIMEOUT_MS);
  const [start, cpuSecondsAtStart] = [performance.now(), getCpuSeconds()];
  const getElapsedSeconds = (): number => (performance.now() - start) / 1000;
  try {
    const [{ ready, cpu }, exit] = await Promise.all([
      waitForClusterReady(lab, watchController.signal).then(() => ({
        ready: getElapsedSeconds(),
        cpu: getCpuSeconds() - cpuSecondsAtStart,
      })),
      create(lab).then(getElapsedSeconds),
    ]);
    console.error(`${create.name}: ready after ${ready.toFixed(1)} s, returned after ${exit.toFixed(1)} s`);
    return { ready, exit, cpu };
  } finally {
    clearTimeout(deadline);
    watchController.abort();
  }
}

/** Seconds until `change` has returned and the cluster is ready again. */
export async function timeUntilReady(lab: Lab, change: () => Promise<void>): Promise<number> {
  const start = performance.now();
  await change();
  await waitForClusterReady(lab, AbortSignal.timeout(CREATE_TIMEOUT_MS));
  const seconds = (performance.now() - start) / 1000;
  console.error(`ready after ${seconds.toFixed(1)} s`);
  return seconds;
}

/** Hawser and the baseline in turn, each on fresh hosts. */
export async function compareCreateTimes(size: LabOptions): Promise<Measurement> {
  const hawserTimings: Timing[] = [];
  const baseline: Timing[] = [];
  await withStagedHosts(size, async (resetHosts) => {
    for (let run = 0; run < getRunCount(); run++) {
      baseline.push(await timeCreate(await resetHosts(), createWithKubeadm));
      hawserTimings.push(await timeCreate(await resetHosts(), runHawserUp));
    }
  });
  const runs = { ours: hawserTimings.map(({ ready }) => ready), baseline: baseline.map(({ ready }) => ready) };
  const upExits = computeMedian(hawserTimings.map(({ exit }) => exit));
  const cpuSeconds = {
    ours: computeMedian(hawserTimings.map(({ cpu }) => cpu)),
    baseline: computeMedian(baseline.map(({ cpu }) => cpu)),
  };
  return {
    ours: computeMedian(runs.ours),
    baseline: computeMedian(runs.baseline),
    unit: "s",
    upExits,
    cpuSeconds,
    runs,
  };
}
