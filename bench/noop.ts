import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Lab } from "../src/lab/index.ts";
import { createWithKubeadm } from "./baseline/create.ts";
import { getRunCount, HA, timeCreate } from "./cluster-race.ts";
import { runHawserUp } from "./hawser.ts";
import { computeMedian, type Measurement, measureSeconds } from "./measure.ts";
import { withStagedHosts } from "./staged-hosts.ts";

const COUNTING_SSH = fileURLToPath(new URL("counting-ssh.mjs", import.meta.url));

/** A second `up` on 3 control planes and 3 workers, against creating that cluster with kubeadm. */
export default async function benchmarkNoop(): Promise<Measurement> {
  const runs = { ours: [] as number[], baseline: [] as number[] };
  let sshRoundTrips = 0;
  await withStagedHosts(HA, async (resetHosts) => {
    for (let run = 0; run < getRunCount(); run++)
      runs.baseline.push((await timeCreate(await resetHosts(), createWithKubeadm)).ready);
    const lab = await resetHosts();
    await runHawserUp(lab);
    for (let run = 0; run < 3 * getRunCount(); run++) runs.ours.push(await measureSeconds(() => runHawserUp(lab)));
    sshRoundTrips = await countRoundTrips(lab);
  });
  return { ours: computeMedian(runs.ours), baseline: computeMedian(runs.baseline), unit: "s", sshRoundTrips, runs };
}

/**
 * The most round trips to any host in one more, untimed `up`: a login is one, and so is each request that follows an
 * response. Requests to the local multiplexer and to the Kubernetes API, through a forward, do not count.
 */
async function countRoundTrips(lab: Lab): Promise<number> {
  const log = join(lab.disks, "ssh.log");
  await writeFile(join(lab.disks, "ssh"), '#!/bin/sh\nexec node "$COUNTING_SSH" "$@"\n', { mode: 0o755 });
  await runHawserUp(lab, [], { PATH: `${lab.disks}:${process.env.PATH}`, COUNTING_SSH, SSH_ROUND_TRIPS: log });
  const trips: string[][] = (await readFile(log, "utf8"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const remote = trips.filter((args) => !args.includes("-O") && !args.includes("-W"));
  const isTo = (address: string, args: string[]): boolean => args.some((arg) => arg.split("@").at(-1) === address);
  return Math.max(...lab.hosts.map((host) => remote.filter((args) => isTo(host.ipv4, args)).length));
}
