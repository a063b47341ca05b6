import { mkdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { sumBy } from "es-toolkit";
import { execa } from "execa";
import pLimit from "p-limit";
import { parse, stringify } from "yaml";
import { check, loadSpec, plan } from "../src/index.ts";
import { getDiskPath } from "../src/lab/disk.ts";
import { getHostByName, type Lab, labDown, labUp, startHost, stopHost } from "../src/lab/index.ts";
import { PATHS } from "../src/protocol/paths.ts";
import { countRoundTrips } from "../test/lab/support/round-trips.ts";
import { CLI, runHawserUp } from "./hawser.ts";
import type { Measurement } from "./measure.ts";
import { createSlowLink } from "./slow-link.ts";

const DIR = join(tmpdir(), "hawser-bench-fleet");
const SIZES = (process.env.SIZES ?? "10,50,200").split(",").map(Number);
const DELAY_MS = 50;
const COMMANDS = { plan, check };

interface Metrics {
  seconds: number;
  /** Of the CLI, at its peak. */
  megabytes: number;
  /** The maximum number of logins and round trips to one host. */
  roundTrips: number;
}

/**
 * `plan` and `check` on hosts with systemd, sshd and the agent's runtime, and no kubelet. There is no competing tool:
 * the ratio is of the time for each host at the smallest size to that at the largest, so 1 or more is linear.
 */
export default async function benchmarkHostScaling(): Promise<Measurement> {
  const maxSize = Math.max(...SIZES);
  const workers = Math.min(maxSize - 3, 99);
  const extraHosts = Array.from({ length: maxSize - 3 - workers }, (_, n) => `x-${n + 1}`);
  await labDown(DIR);
  try {
    const lab = await labUp({ dir: DIR, source: "packages", controlPlanes: 3, workers, extraHosts });
    await shareRuntime(lab);
    const near = await measureAll(lab);
    await createSlowLink(lab, DELAY_MS);
    const delayed = await measureAll(lab);
    const getSecondsPerHost = (size: number): number =>
      sumBy(Object.keys(COMMANDS), (name) => near[`${name} ${size}`]?.seconds ?? 0) / size;
    return {
      ours: getSecondsPerHost(maxSize),
      baseline: getSecondsPerHost(Math.min(...SIZES)),
      unit: "s a host",
      near,
      delayed,
    };
  } finally {
    await labDown(DIR);
  }
}

async function writeClusterFile(lab: Lab, hosts: Lab["hosts"]): Promise<string> {
  const nodes = hosts.map(({ name, ipv4, role }) => ({
    name,
    address: ipv4,
    roles: [role === "extra" ? "worker" : role],
  }));
  const path = join(lab.disks, "fleet.yaml");
  await writeFile(path, stringify({ ...parse(await readFile(lab.clusterFile, "utf8")), nodes }));
  return path;
}

/** Stages the runtime and the agent on one host, and links them into every other's disk, so that no run uploads them. */
async function shareRuntime(lab: Lab): Promise<void> {
  const [first, ...others] = lab.hosts;
  if (!first) return;
  await runHawserUp({ ...lab, clusterFile: await writeClusterFile(lab, [first]) }, ["--stage-only"]);
  const getOptPath = (name: string): string => join(getDiskPath(lab, getHostByName(lab, name)), "upper/opt");
  await pLimit(8).map(others, async ({ name }) => {
    // An overlay must not be changed while it is mounted.
    await stopHost(lab, name);
    await mkdir(getOptPath(name), { recursive: true });
    await execa("cp", ["--archive", "--link", join(getOptPath(first.name), basename(PATHS.home)), getOptPath(name)]);
    await startHost(lab, name);
  });
}

async function measureAll(lab: Lab): Promise<Record<string, Metrics>> {
  const metrics: Record<string, Metrics> = {};
  for (const size of SIZES) {
    const file = await writeClusterFile(lab, lab.hosts.slice(0, size));
    for (const [command, operation] of Object.entries(COMMANDS)) {
      const report = join(lab.disks, "time.txt");
      const timed = ["--format=%e %M", `--output=${report}`, process.execPath, CLI, command, "--json", "--file", file];
      await execa("/usr/bin/time", timed);
      const [seconds = 0, kilobytes = 0] = (await readFile(report, "utf8")).split(" ").map(Number);
      const entry = {
        seconds,
        megabytes: Math.round(kilobytes / 1024),
        roundTrips: await countRoundTrips(async () => operation(await loadSpec(file))),
      };
      console.error(`${command} on ${size} hosts:`, entry);
      metrics[`${command} ${size}`] = entry;
    }
  }
  return metrics;
}
