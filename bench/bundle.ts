import { mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { stringify } from "yaml";
import { labDown, labUp } from "../src/lab/index.ts";
import { PLATFORM } from "../src/lab/packages/sources.ts";
import { startArtifactServers } from "../test/lab/support/artifact-servers.ts";
import { type Command, library, timeCliAndLibrary } from "./both-ways.ts";
import { type Measurement, measureSeconds } from "./measure.ts";

/**
 * The lab cluster's bundle, from a mirror and a registry on the lab's gateway, with an empty cache and a full one.
 * The baseline only hashes and copies the finished archive.
 */
export default async function benchmarkBundle(): Promise<Measurement> {
  const cwd = await mkdtemp(join(tmpdir(), "hawser-bench-"));
  const resolvePath = (name: string): string => join(cwd, name);
  process.env.XDG_CACHE_HOME = resolvePath("cache");
  try {
    const servers = await startArtifactServers(
      await labUp({ dir: resolvePath("lab"), workers: 0, source: "packages" }),
    );
    await writeFile(resolvePath("cluster.yaml"), stringify(servers.direct));
    const spec = await library.loadSpec(resolvePath("cluster.yaml"));
    const command: Command = [
      ["bundle", "--arch", PLATFORM.arch, "-o", "out.tar"],
      () => library.makeBundle(spec, resolvePath("out.tar"), { arch: [PLATFORM.arch] }),
    ];
    const clearCache = (): Promise<void> => rm(resolvePath("cache"), { recursive: true, force: true });
    const { cold } = await timeCliAndLibrary({ cold: command }, { cwd, before: clearCache });
    const { warm } = await timeCliAndLibrary({ warm: command }, { cwd });
    const baseline = await measureSeconds(() =>
      execa("sh", ["-ec", "sha256sum out.tar; cp out.tar copy; sync copy"], { cwd }),
    );
    const megabytes = (await stat(resolvePath("out.tar"))).size / 1e6;
    return { ours: cold?.cli ?? Number.NaN, baseline, unit: "s", megabytes, cold, warm };
  } finally {
    await labDown(resolvePath("lab"));
    await rm(cwd, { recursive: true });
  }
}
