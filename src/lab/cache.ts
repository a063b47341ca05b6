import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { removeTree } from "./system.ts";

const CACHE = "/var/cache/hawser";

/** By directory, since two builds in one process would share a partial directory. */
const pendingBuilds = new Map<string, Promise<void>>();

/** The directory that `build` fills, made once for each recipe. It is created atomically. */
export async function withCache(
  name: string,
  recipe: unknown,
  build: (directory: string) => Promise<void>,
): Promise<string> {
  const key = createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 12);
  const directory = join(CACHE, `${name}-${key}`);
  if (existsSync(directory)) return directory;
  await pendingBuilds.getOrInsertComputed(directory, () =>
    buildEntry(directory, build).finally(() => pendingBuilds.delete(directory)),
  );
  return directory;
}

async function buildEntry(directory: string, build: (directory: string) => Promise<void>): Promise<void> {
  // Hosts' root filesystems hold setuid executables, which are not for this machine's users.
  await mkdir(CACHE, { recursive: true, mode: 0o700 });
  await removeAbandonedBuilds();
  const partial = `${directory}.partial-${process.pid}`;
  await mkdir(partial, { mode: 0o755 });
  try {
    await build(partial);
    await rename(partial, directory);
  } catch (error) {
    await removeTree(partial);
    const isBuiltByAnotherRun = existsSync(directory);
    if (!isBuiltByAnotherRun) throw error;
  }
}

async function removeAbandonedBuilds(): Promise<void> {
  for (const entry of await readdir(CACHE)) {
    const builderPid = /\.partial-(\d+)$/.exec(entry)?.[1];
    if (builderPid && !existsSync(`/proc/${builderPid}`)) await removeTree(join(CACHE, entry));
  }
}
