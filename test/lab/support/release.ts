import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { ROOT } from "../../support.ts";

const RELEASE = "f529cc5";

/** Builds Hawser 0.1.0 in a temporary directory, which the caller removes. */
export async function buildRelease(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "hawser-release-"));
  await execa("git", ["archive", RELEASE], { cwd: ROOT, encoding: "buffer" }).pipe("tar", ["-x", "-C", directory]);
  await execa("npm", ["ci", "--ignore-scripts"], { cwd: directory });
  await execa("npm", ["run", "build"], { cwd: directory });
  return directory;
}
