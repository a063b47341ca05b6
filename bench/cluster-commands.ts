import { randomBytes } from "node:crypto";
import { join } from "node:path";
import pLimit from "p-limit";
import type { Lab, LabOptions } from "../src/lab/index.ts";
import { withApi } from "../src/operations/api.ts";
import { findWorstGrowth, library, type Timings, timeCliAndLibrary } from "./both-ways.ts";
import { HA, SMALL } from "./cluster-race.ts";
import { runHawserUp } from "./hawser.ts";
import type { Measurement } from "./measure.ts";
import { withStagedHosts } from "./staged-hosts.ts";

const MEGABYTE = 2 ** 20;

/** The commands for a running cluster: an empty one of 3 nodes, and one of 6 with 100 MB of ConfigMaps. */
export default async function benchmarkClusterCommands(): Promise<Measurement> {
  const [small, large] = [await timeCommands(SMALL, 0), await timeCommands(HA, 100)];
  return { ...findWorstGrowth(small, large), unit: "s", small, large };
}

function timeCommands(size: LabOptions, megabytes: number): Promise<Timings> {
  return withStagedHosts(size, async (resetHosts) => {
    const create = async (): Promise<Lab> => {
      const lab = await resetHosts();
      await runHawserUp(lab);
      await createConfigMaps(lab, megabytes);
      return lab;
    };
    const { dir, disks, clusterFile } = await create();
    const spec = await library.loadSpec(clusterFile);
    const [first, second] = [join(disks, "first.tar"), join(disks, "second.tar")];
    const query = ["node:w-1", "service:kube-system/kube-dns", "53/udp"] as const;
    const timings = await timeCliAndLibrary(
      {
        plan: [["plan"], () => library.plan(spec)],
        up: [["up"], () => library.up(spec)],
        status: [["status"], () => library.status(spec)],
        check: [["check"], () => library.check(spec)],
        kubeconfig: [["kubeconfig"], () => library.kubeconfig(spec)],
        why: [["why", ...query], () => library.why({ spec }, ...query)],
        firewall: [["firewall", "--plan"], () => library.applyFirewall(spec, { dryRun: true })],
        backup: [["backup", "-o", first], () => library.backup(spec, { output: second })],
        "certs renew": [["certs", "renew", "--yes"], () => library.up(spec, { renewCertificates: true })],
        restore: [["restore", first, "--yes"], () => library.restore(spec, { archive: second })],
      },
      { cwd: dir },
    );
    const removal = await timeCliAndLibrary(
      { down: [["down", spec.name, "--yes"], () => library.down(spec, { name: spec.name })] },
      { cwd: dir, before: create },
    );
    return { ...timings, ...removal };
  });
}

async function createConfigMaps(lab: Lab, megabytes: number): Promise<void> {
  const buildConfigMap = (n: number): unknown => ({
    metadata: { name: `filler-${n}` },
    binaryData: { data: randomBytes(MEGABYTE / 4).toString("base64") },
  });
  await withApi(await library.loadSpec(lab.clusterFile), {}, (kube) =>
    pLimit(4).map(Array(4 * megabytes).keys(), (n) =>
      kube.create("/api/v1/namespaces/default/configmaps", buildConfigMap(n)).then(() => {}),
    ),
  );
}
