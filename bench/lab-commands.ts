import { tmpdir } from "node:os";
import { join } from "node:path";
import { labDown } from "../src/lab/index.ts";
import { type Command, findWorstGrowth, type Timings, timeCliAndLibrary } from "./both-ways.ts";
import { HA, SMALL } from "./cluster-race.ts";
import type { Measurement } from "./measure.ts";

const DIR = join(tmpdir(), "hawser-bench-lab");

/** The `lab` commands, for 3 hosts and for 6. The first run on a machine also fills the package cache. */
export default async function benchmarkLabCommands(): Promise<Measurement> {
  const [small, large] = [await timeCommands(SMALL), await timeCommands(HA)];
  return { ...findWorstGrowth(small, large), unit: "s", small, large };
}

function timeCommands({ controlPlanes, workers }: typeof HA): Promise<Timings> {
  const buildLabCommand = (name: string, ...args: string[]): Command => [["lab", name, "--dir", DIR, ...args]];
  const commands = {
    up: buildLabCommand("up", `--control-planes=${controlPlanes}`, `--workers=${workers}`, "--source=packages"),
    exec: buildLabCommand("exec", "w-1", "--", "true"),
    stop: buildLabCommand("stop", "w-1"),
    start: buildLabCommand("start", "w-1"),
    down: buildLabCommand("down"),
  };
  return timeCliAndLibrary(commands, { cwd: tmpdir() }).finally(() => labDown(DIR));
}
