import {
  chmodSync,
  closeSync,
  copyFileSync,
  mkdirSync,
  mkdtempDisposableSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { mapKeys, mapValues } from "es-toolkit";
import { PATHS } from "../../../protocol/paths.ts";
import type { Applied } from "../../../state/applied.ts";
import { BACKUP_FORMAT, type BackupManifest, ENTRIES } from "../../../state/backup/format.ts";
import { describeEtcdMismatch } from "../../../state/etcd-identity.ts";
import type { Identity } from "../../../state/host-record.ts";
import { computeFileSha256, computeSha256 } from "../../../util/checksum.ts";
import { HawserError } from "../../../util/errors.ts";
import { runCommand } from "../../command.ts";
import { listDirectory } from "../../files.ts";
import { readState, requireRecord } from "../../record.ts";
import { runEtcdctl } from "./etcd.ts";
import { readEtcdIdentity } from "./etcd-identity.ts";
import { readPki } from "./identity.ts";
import { readFreeBytes } from "./machine.ts";
import { readApiServerVersion, readEtcdVersion } from "./static-pods.ts";

const DATABASE_PATH = `${PATHS.etcd}/member/snap/db`;

export type SnapshotKind = "scheduled" | "manual" | "before-change" | "before-down";

export interface Snapshot {
  path: string;
  /** Set if `path` has been unlinked: where this session can still read the file. */
  readPath?: string;
  size: number;
  /** In milliseconds since the Unix epoch. */
  takenAt: number;
}

/** With part of the CA's fingerprint, so that a new cluster never prunes the snapshots of an old one of its name. */
function getSnapshotPrefix({ name, caFingerprint }: Identity): string {
  return `${name}_${caFingerprint.replaceAll(":", "").slice(0, 8).toLowerCase()}_`;
}

/** This cluster's, oldest first. */
export function listSnapshots(directory: string, cluster: Identity): Snapshot[] {
  const names = listDirectory(directory).filter(
    (name) => name.startsWith(getSnapshotPrefix(cluster)) && name.endsWith(".tar"),
  );
  return names.sort().map((name) => {
    const path = join(directory, name);
    const { size, mtimeMs } = statSync(path);
    return { path, size, takenAt: Math.round(mtimeMs) };
  });
}

/** Saves etcd's data with the keys that it is useless without, as one archive that only root can read. */
export async function takeSnapshot({
  folder: directory,
  keep: retentionCount,
  kind,
}: {
  folder: string;
  keep: number;
  kind: SnapshotKind;
}): Promise<Snapshot> {
  const { cluster, artifacts } = requireRecord();
  if (!cluster) throw new HawserError("the host belongs to no cluster");
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const takenAt = new Date();
  const path = join(
    directory,
    `${getSnapshotPrefix(cluster)}${takenAt.toISOString().replace(/[-:]/g, "")}_${kind}.tar`,
  );
  using temporaryDirectory = mkdtempDisposableSync(join(directory, ".unfinished-"));
  const [database, archive] = [
    join(temporaryDirectory.path, ENTRIES.database),
    join(temporaryDirectory.path, "archive"),
  ];
  const fromRunningEtcd = await saveDatabase(database, kind);
  const texts = {
    [ENTRIES.applied]: readFileSync(PATHS.applied, "utf8"),
    ...mapKeys(readPki(), (_, name) => ENTRIES.pki + name),
  };
  const manifest: BackupManifest = {
    format: BACKUP_FORMAT,
    cluster,
    takenAt: takenAt.toISOString(),
    kubernetes: readApiServerVersion() ?? artifacts.kubeadm?.version ?? "",
    etcd: readEtcdVersion(),
    fromRunningEtcd,
    sha256: {
      ...mapValues(texts, (text) => computeSha256(text)),
      [ENTRIES.database]: await computeFileSha256(database),
    },
  };
  const entries = Object.entries({ [ENTRIES.manifest]: JSON.stringify(manifest, null, 2), ...texts }).map(
    ([name, text]) => ({ name, text }),
  );
  const { writeTar } = await import("../../../artifacts/tar-writer.ts");
  await writeTar(archive, [...entries, { name: ENTRIES.database, path: database }]);
  chmodSync(archive, 0o600);
  utimesSync(archive, takenAt, takenAt);
  await runCommand("sync", [archive]);
  renameSync(archive, path);
  const sameKindSnapshots = listSnapshots(directory, cluster).filter(
    (snapshot) => snapshot.path.endsWith(`_${kind}.tar`) && snapshot.path !== path,
  );
  if (kind !== "before-down")
    for (const old of sameKindSnapshots.slice(0, Math.max(0, sameKindSnapshots.length + 1 - retentionCount)))
      rmSync(old.path);
  return { path, size: statSync(path).size, takenAt: takenAt.getTime() };
}

/** The second is in memory, for a host whose disks are full. */
const TEMPORARY_DIRECTORIES = [PATHS.state, "/dev/shm"];
/** A copy of the database, the archive, and as much again for the directory's other users. */
const TEMPORARY_SPACE_FACTOR = 3;

/** A snapshot outside `backup.folder`. Its file is unlinked, so only this session can read it, and nothing remains. */
export async function takeTemporarySnapshot(): Promise<Snapshot> {
  const requiredBytes = TEMPORARY_SPACE_FACTOR * statSync(DATABASE_PATH).size;
  const parent = TEMPORARY_DIRECTORIES.find((path) => readFreeBytes(path) > requiredBytes);
  if (!parent) throw new HawserError(`neither ${TEMPORARY_DIRECTORIES.join(" nor ")} has ${requiredBytes} bytes free`);
  using directory = mkdtempDisposableSync(join(parent, "hawser-snapshot-"));
  const snapshot = await takeSnapshot({ folder: directory.path, keep: 1, kind: "manual" });
  return { ...snapshot, readPath: `/proc/self/fd/${openSync(snapshot.path, "r")}` };
}

export async function takeScheduledSnapshot(): Promise<void> {
  const applied = readState<Applied>(PATHS.applied);
  if (!applied) throw new HawserError("this host is not a control plane");
  // Snapshots of the wrong data would cause the valid ones to be pruned.
  const mismatch = describeEtcdMismatch(requireRecord().etcdIdentity, await readEtcdIdentity());
  if (mismatch) throw new HawserError(`no snapshot was taken: this host's etcd member ${mismatch}`);
  console.log(`Saved ${(await takeSnapshot({ ...applied.spec.backup, kind: "scheduled" })).path}`);
}

/** Returns whether etcd was running. Only `down`, which is about to delete the data, falls back to copying the file. */
async function saveDatabase(path: string, kind: SnapshotKind): Promise<boolean> {
  // Unlike `snapshot save`, this times out if etcd is not running.
  const isRunning = await runEtcdctl("endpoint", "status").then(
    () => true,
    (error) => (kind === "before-down" ? false : Promise.reject(error)),
  );
  if (!isRunning) {
    copyFileSync(DATABASE_PATH, path);
    return false;
  }
  await runEtcdctl("snapshot", "save", path);
  await runCommand(`${PATHS.bin}/etcdutl`, ["snapshot", "status", path]);
  return true;
}

export function readChunk({ path, offset, length }: { path: string; offset: number; length: number }): Buffer {
  const file = openSync(path, "r");
  try {
    const chunk = Buffer.alloc(length);
    return chunk.subarray(0, readSync(file, chunk, 0, length, offset));
  } finally {
    closeSync(file);
  }
}
