import { fileURLToPath } from "node:url";
import { execa } from "execa";
import type { Lab } from "../src/lab/index.ts";

export const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));

/** Runs the built command, so that its start-up counts. */
export async function runHawserUp(lab: Lab, flags: string[] = [], env: NodeJS.ProcessEnv = {}): Promise<void> {
  await execa(process.execPath, [CLI, "up", "--file", lab.clusterFile, "--yes", ...flags], {
    env,
    stdin: "ignore",
    stderr: process.env.PROGRESS ? "inherit" : "pipe",
  });
}
