import { existsSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { type LabPaths, listOwnedPaths, RUNTIME_ROOT } from "./layout.ts";
import { removeNetwork } from "./network.ts";
import { powerOff } from "./power.ts";
import { locateLab, readLab } from "./record.ts";
import { awaitAllSettled, removeTree, requireRoot } from "./system.ts";

/** Removes a lab, in whatever state it is, and nothing else that is in its directory. Returns true if a lab existed. */
export async function labDown(dir?: string): Promise<boolean> {
  requireRoot();
  const paths = locateLab(dir);
  const wasRunning = existsSync(paths.runtime);
  await removeRuntime(paths);
  const lab = await readLab(paths);
  if (!lab) return wasRunning;

  await awaitAllSettled(lab.hosts.map((host) => removeTree(`${lab.disks}/${host.name}`)));
  await awaitAllSettled(listOwnedPaths(lab).map(removeTree));
  // The record goes last, so that an interrupted removal can be repeated.
  await rm(lab.recordFile);
  await removeIfEmpty(lab.dir);
  return true;
}

/** Removes a lab's kernel state, as a reboot of this machine would. */
export async function removeRuntime(paths: LabPaths): Promise<void> {
  await awaitAllSettled([powerOff(paths), removeNetwork(paths)]);
  await removeTree(paths.runtime);
  await removeIfEmpty(RUNTIME_ROOT);
}

async function removeIfEmpty(directory: string): Promise<void> {
  await rmdir(directory).catch((error: NodeJS.ErrnoException) => {
    if (!["ENOTEMPTY", "ENOENT", "EBUSY"].includes(error.code ?? "")) throw error;
  });
}
