import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, resolve } from "node:path";
import type { Host } from "../agent/rpc/client.ts";
import type { Snapshot } from "../agent/rpc/handlers/snapshot.ts";
import { type Run, withRun } from "../execute/run.ts";
import type { Spec } from "../spec/index.ts";
import { readBackup } from "../state/backup/read.ts";
import { writeAtomically } from "../util/atomic-write.ts";
import { combineErrors, getErrorMessage, HawserError, UsageError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { observeExistingCluster } from "./api.ts";

const CHUNK_BYTES = 8 * 2 ** 20;

export interface BackupResult {
  path: string;
  size: number;
  takenAt: string;
  /** The control plane that took it. That host retains a copy, unless a note says otherwise. */
  node: string;
}

/** Takes a snapshot and downloads it. The file appears only once it has been read back and verified. */
export function backup(spec: Spec, options: RunOptions & { output?: string } = {}): Promise<BackupResult> {
  if (options.output && existsSync(options.output)) {
    throw new UsageError(`${options.output} exists.`, { fix: "Name a new file: a backup never replaces another." });
  }
  return withRun(spec, options, async (run) => {
    await observeExistingCluster(run);
    const host = run.controlPlane();
    const snapshot = await takeSnapshot(run, host);
    const path = resolve(options.output ?? basename(snapshot.path));
    await writeAtomically(path, async (partialPath) => {
      await downloadSnapshot(host, snapshot, partialPath);
      await readBackup(partialPath);
    }).catch((cause) => {
      throw new HawserError(`${path} could not be written: ${getErrorMessage(cause)}`, {
        fix: snapshot.readPath ? "Specify another path." : `${host.name} has the snapshot as ${snapshot.path}.`,
        cause,
      });
    });
    return { path, size: snapshot.size, takenAt: new Date(snapshot.takenAt).toISOString(), node: host.name };
  });
}

/** A full or read-only `backup.folder` must not prevent a backup to this machine. */
async function takeSnapshot(run: Run, host: Host): Promise<Snapshot> {
  try {
    return await host.call("takeSnapshot", { ...run.spec.backup, kind: "manual" });
  } catch (error) {
    const snapshot = await host
      .call("takeTemporarySnapshot")
      .catch((fallbackError) => Promise.reject(withErrorContext(host.name, combineErrors([error, fallbackError]))));
    run.note(`${host.name} retains no copy in backup.folder ${run.spec.backup.folder}: ${getErrorMessage(error)}`);
    return snapshot;
  }
}

async function downloadSnapshot(
  host: Host,
  { path, readPath = path, size }: Snapshot,
  destination: string,
): Promise<void> {
  const file = await open(destination, "wx", 0o600);
  try {
    for (let offset = 0; offset < size; offset += CHUNK_BYTES) {
      await file.appendFile(await host.call("readChunk", { path: readPath, offset, length: CHUNK_BYTES }));
    }
    await file.sync();
  } finally {
    await file.close();
  }
}
