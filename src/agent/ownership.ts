import {
  chmodSync,
  cpSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { difference, union } from "es-toolkit";
import { PATHS } from "../protocol/paths.ts";
import type { HostRecord } from "../state/host-record.ts";
import { listDirectory, readJsonIfValid } from "./files.ts";

export function getOriginalPath(path: string): string {
  return join(PATHS.originals, path);
}

export function listOwnedPaths(record: HostRecord): string[] {
  return [...Object.keys(record.files), ...Object.values(record.artifacts).flatMap(({ files }) => Object.keys(files))];
}

function pathExists(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}

function copyFile(source: string, destination: string): void {
  mkdirSync(dirname(destination), { recursive: true });
  rmSync(destination, { force: true });
  const stats = lstatSync(source);
  const { uid, gid, mode } = stats;
  // `cpSync` fails on a relative link, whose target does not exist beside the backup.
  if (stats.isSymbolicLink()) symlinkSync(readlinkSync(source), destination);
  else cpSync(source, destination, { preserveTimestamps: true });
  lchownSync(destination, uid, gid);
  // A change of owner clears the setuid and setgid bits.
  if (mode & 0o6000) chmodSync(destination, mode);
}

/** Records the parent directories of `paths` that do not exist yet, and so will be managed. */
export function recordNewDirectories(record: HostRecord, paths: string[]): void {
  for (const path of paths) {
    for (let directory = dirname(path); !existsSync(directory); directory = dirname(directory)) {
      if (!record.folders.includes(directory)) record.folders.push(directory);
    }
  }
}

/** The files at or below `path`. Anything deeper than `depth` is represented by its directory. */
function listFiles(path: string, depth: number): string[] {
  if (!pathExists(path)) return [];
  if (depth === 0 || !lstatSync(path).isDirectory()) return [path];
  return listDirectory(path).flatMap((name) => listFiles(join(path, name), depth - 1));
}

/** Records the unmanaged contents of `directories` before they become cleanup targets. */
export function recordExistingContents(record: HostRecord, directories: string[]): void {
  // On a cluster node, such as a manually joined one, the contents belong to the cluster.
  if (existsSync(PATHS.ca)) return;
  const added = difference(directories, record.leftovers.paths).filter((directory) => existsSync(directory));
  // An old containerd's stores are kept whole, since a part of one would be of no use.
  const found = added.flatMap((directory) =>
    listFiles(realpathSync(directory), directory.endsWith("/containerd") ? 1 : 3),
  );
  record.before.files = union(record.before.files ?? [], found);
}

/** Backs up the existing files at `paths` before they become managed. */
export function backUpOriginals(record: HostRecord, paths: string[]): void {
  // Files that the agent wrote on a manually joined node are not originals to restore.
  const owned = new Set([...listOwnedPaths(record), ...(readJsonIfValid<string[]>(PATHS.joinedFiles) ?? [])]);
  recordNewDirectories(record, paths);
  for (const path of paths.filter((path) => !owned.has(path))) {
    if (pathExists(path)) copyFile(path, getOriginalPath(path));
    // The backup from an earlier time when the path was managed would otherwise be restored.
    else rmSync(getOriginalPath(path), { force: true });
  }
}

/** Removes the managed file at `path`, or restores the original that it replaced. Idempotent. */
export function restoreOriginal(path: string): void {
  if (pathExists(getOriginalPath(path))) copyFile(getOriginalPath(path), path);
  else rmSync(path, { force: true });
}
