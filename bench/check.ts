import { execa } from "execa";
import { CHECK_LABEL } from "../src/blueprint/objects.ts";
import type { Report } from "../src/diagnostics/index.ts";
import { execOnHost, type Lab } from "../src/lab/index.ts";
import { createWithKubeadm } from "./baseline/create.ts";
import { KUBECTL } from "./baseline/ssh.ts";
import { getRunCount, HA, timeCreate } from "./cluster-race.ts";
import { CLI, runHawserUp } from "./hawser.ts";
import { computeMedian, type Measurement } from "./measure.ts";
import { withStagedHosts } from "./staged-hosts.ts";

const DROP_TUNNEL_RULESET =
  "table inet broken { chain input { type filter hook input priority 0; udp dport 8472 drop; }; }";

/**
 * A full `check` of 3 control planes and 3 workers, healthy or broken, against creating that cluster with kubeadm.
 * Each starts on an idle cluster, as the baseline starts on idle hosts. `atOnce` is a broken one straight after
 * another, whose pods the cluster is still removing.
 */
export default async function benchmarkCheck(): Promise<Measurement> {
  const runs = { healthy: [] as number[], broken: [] as number[], atOnce: [] as number[], baseline: [] as number[] };
  await withStagedHosts(HA, async (resetHosts) => {
    for (let run = 0; run < getRunCount(); run++)
      runs.baseline.push((await timeCreate(await resetHosts(), createWithKubeadm)).ready);
    const lab = await resetHosts();
    await runHawserUp(lab);
    for (let run = 0; run < getRunCount(); run++) {
      await deleteCheckNamespaces(lab);
      runs.healthy.push(await timeCheck(lab, []));
    }
    await execOnHost(lab, "w-2", ["nft", "--file", "-"], { input: `${DROP_TUNNEL_RULESET}\n` });
    for (let run = 0; run < getRunCount(); run++) {
      await deleteCheckNamespaces(lab);
      runs.broken.push(await timeCheck(lab, ["port-blocked"]));
      runs.atOnce.push(await timeCheck(lab, ["port-blocked"]));
    }
  });
  const [healthy, broken, atOnce] = [
    computeMedian(runs.healthy),
    computeMedian(runs.broken),
    computeMedian(runs.atOnce),
  ];
  return {
    ours: Math.max(healthy, broken),
    baseline: computeMedian(runs.baseline),
    unit: "s",
    healthy,
    broken,
    atOnce,
    runs,
  };
}

async function deleteCheckNamespaces(lab: Lab): Promise<void> {
  const script = `${KUBECTL} delete namespaces --selector ${CHECK_LABEL} --wait`;
  await execOnHost(lab, "cp-1", ["sh", "-c", script]);
}

/** A run counts only if its findings have exactly `expectedCauses`. */
async function timeCheck(lab: Lab, expectedCauses: string[]): Promise<number> {
  const start = performance.now();
  const { stdout, stderr } = await execa(process.execPath, [CLI, "check", "--json", "--file", lab.clusterFile], {
    reject: false,
  });
  const seconds = (performance.now() - start) / 1000;
  if (!stdout) throw new Error(stderr);
  const { findings }: Report = JSON.parse(stdout);
  if (findings.map(({ cause }) => cause).join() !== expectedCauses.join())
    throw new Error(`check found ${JSON.stringify(findings)}`);
  return seconds;
}
