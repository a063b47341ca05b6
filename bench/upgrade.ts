import { readFile, writeFile } from "node:fs/promises";
import { parseDocument } from "yaml";
import { type Lab, packagesBundle } from "../src/lab/index.ts";
import { createWithKubeadm } from "./baseline/create.ts";
import { stageUpgrade, upgradeWithKubeadm } from "./baseline/upgrade.ts";
import { getRunCount, HA, timeCreate, timeUntilReady } from "./cluster-race.ts";
import { runHawserUp } from "./hawser.ts";
import { computeMedian, type Measurement } from "./measure.ts";
import { withStagedHosts } from "./staged-hosts.ts";

const [OLD, NEW] = ["1.33.4", "1.34.3"];

/** A minor upgrade of 3 control planes and 3 workers, with the new executables and images staged on both sides. */
export default async function benchmarkUpgrade(): Promise<Measurement> {
  const size = { ...HA, kubernetes: OLD };
  const runs = { ours: [] as number[], baseline: [] as number[] };
  await withStagedHosts(size, async (resetHosts) => {
    // The baseline alone takes some ten minutes.
    for (let run = 0; run < getRunCount(1); run++) {
      runs.ours.push(await timeHawser(await resetHosts()));
      runs.baseline.push(await timeBaseline(await resetHosts()));
    }
  });
  return { ours: computeMedian(runs.ours), baseline: computeMedian(runs.baseline), unit: "s", runs };
}

async function timeBaseline(lab: Lab): Promise<number> {
  await timeCreate(lab, createWithKubeadm);
  await stageUpgrade(lab, NEW);
  return timeUntilReady(lab, () => upgradeWithKubeadm(lab, NEW));
}

async function timeHawser(lab: Lab): Promise<number> {
  await timeCreate(lab, runHawserUp);
  const file = parseDocument(await readFile(lab.clusterFile, "utf8"));
  file.setIn(["kubernetes", "version"], NEW);
  file.setIn(["artifacts", "bundle"], await packagesBundle(NEW));
  const upgraded = { ...lab, clusterFile: `${lab.disks}/upgraded.yaml` };
  await writeFile(upgraded.clusterFile, file.toString());
  await runHawserUp(upgraded, ["--stage-only"]);
  return timeUntilReady(lab, () => runHawserUp(upgraded));
}
