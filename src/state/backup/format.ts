import type { Applied } from "../applied.ts";
import type { Identity } from "../host-record.ts";
import type { ClusterPki } from "../pki.ts";

export const BACKUP_FORMAT = 1;

/** A backup is an uncompressed tar of these, in this order. */
export const ENTRIES = {
  manifest: "manifest.json",
  applied: "applied.json",
  pki: "pki/",
  database: "etcd.db",
} as const;

export interface BackupManifest {
  format: number;
  cluster: Identity;
  takenAt: string;
  kubernetes: string;
  /** The version of the etcd that wrote the data. Absent if its image's tag names none, and in older backups. */
  etcd?: string;
  /** False for a copy of the file of an etcd that was not running, which lacks etcd's own checksum. */
  fromRunningEtcd: boolean;
  /** The checksum of every other entry. */
  sha256: Record<string, string>;
}

export interface Backup {
  manifest: BackupManifest;
  applied: Applied;
  pki: ClusterPki;
}
