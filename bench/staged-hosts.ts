import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { type Lab, type LabOptions, labDown, labUp, startHost, stopHost } from "../src/lab/index.ts";
import { runHawserUp } from "./hawser.ts";

const DIR = join(tmpdir(), "hawser-bench-lab");
const SNAPSHOT_DIRECTORY = `${DIR}-disks`;

/** Each call of `resetHosts` boots the hosts from the same disks, with executables and images in place and no cluster. */
export async function withStagedHosts<T>(
  options: LabOptions,
  work: (resetHosts: () => Promise<Lab>) => Promise<T>,
): Promise<T> {
  await labDown(DIR);
  try {
    const lab = await labUp({ ...options, dir: DIR, source: "packages", report: console.error });
    const runOnAllHosts = (action: typeof stopHost): Promise<unknown> =>
      Promise.all(lab.hosts.map(({ name }) => action(lab, name)));
    const copyDisks = async (from: string, to: string): Promise<void> => {
      await runOnAllHosts(stopHost);
      await execa("rsync", ["--archive", "--hard-links", "--xattrs", "--delete", `${from}/`, to]);
    };
    await runHawserUp(lab, ["--stage-only"]);
    await copyDisks(lab.disks, SNAPSHOT_DIRECTORY);
    return await work(async () => {
      await copyDisks(SNAPSHOT_DIRECTORY, lab.disks);
      await runOnAllHosts(startHost);
      // Lab hosts do not set their sysctls at boot.
      await runHawserUp(lab, ["--stage-only"]);
      // Otherwise etcd's first writes would queue behind these files.
      await execa("sync", ["--file-system", lab.dir]);
      return lab;
    });
  } finally {
    await labDown(DIR);
    await rm(SNAPSHOT_DIRECTORY, { recursive: true, force: true });
  }
}
