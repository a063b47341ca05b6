import { execa } from "execa";
import type * as Library from "../src/index.ts";
import { measureSeconds } from "./measure.ts";

const EXECUTABLE = new URL("../dist/hawser.cjs", import.meta.url);

/** The built library, as a dependent package imports it. */
export const library: typeof Library = await import(new URL("../dist/index.js", import.meta.url).href);

/** A command's arguments, and the library call that does the same, if there is one. */
export type Command = [args: string[], call?: () => unknown];
export type Timings = Record<string, { cli: number; library?: number }>;

/** Seconds for one run of each command, through the CLI and through the library. `before` is not timed. */
export async function timeCliAndLibrary(
  commands: Record<string, Command>,
  { cwd, before }: { cwd: string; before?: () => Promise<unknown> },
): Promise<Timings> {
  const timings: Timings = {};
  for (const [name, [args, call]] of Object.entries(commands)) {
    const time = async (work: () => unknown): Promise<number> => {
      await before?.();
      return measureSeconds(async () => work());
    };
    const cli = await time(() => execa(EXECUTABLE, args, { cwd, stdin: "ignore", stdout: "ignore" }));
    timings[name] = { cli, library: call && (await time(call)) };
    console.error(name, timings[name]);
  }
  return timings;
}

/** The command that grows most from the small input to the large. */
export function findWorstGrowth(small: Timings, large: Timings): { ours: number; baseline: number; worst: string } {
  return Object.entries(large)
    .map(([worst, { cli }]) => ({ ours: cli, baseline: small[worst]?.cli ?? cli, worst }))
    .reduce((a, b) => (b.ours / b.baseline > a.ours / a.baseline ? b : a));
}
