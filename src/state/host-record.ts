import { computeSha256 } from "../util/checksum.ts";
import type { CleanupTargets } from "./host-facts.ts";

/** Format 2 has the keys of format 1. It blocks the release without `versions`, which would downgrade components. */
export const RECORD_FORMAT = 2;

export interface Identity {
  name: string;
  caFingerprint: string;
}

/** How this host's etcd member first starts: by bootstrapping a cluster, or by joining one. */
export interface EtcdStart {
  state: "new" | "existing";
  members: string;
  token?: string;
}

/** Identifies an etcd cluster and its revision history. */
export interface EtcdIdentity {
  clusterId: string;
  /** The UID of the kube-system namespace. A cluster that is bootstrapped again has the same ID, but never this UID. */
  marker?: string;
  revision: number;
}

/** The properties of a `HostFile` that are needed once the blueprint no longer has it. */
export interface FileTraits {
  restarts?: string[];
  deferredUntil?: string;
  secret?: boolean;
  userDefined?: boolean;
}

export interface FileRecord extends FileTraits {
  sha256: string;
  /** Only for a user-defined file. */
  mode?: number;
}

export function getFileTraits({ restarts, deferredUntil, secret, userDefined }: FileTraits): FileTraits {
  return { restarts, deferredUntil, secret: secret || undefined, userDefined };
}

export function createFileRecord(file: FileTraits & { content: string; mode: number }): FileRecord {
  return {
    sha256: computeSha256(file.content),
    ...getFileTraits(file),
    mode: file.userDefined ? file.mode : undefined,
  };
}

/** A host's cluster, and the resources that Hawser manages on it. Each is recorded before it is created. */
export interface HostRecord {
  format: number;
  /** Absent on a host that has only been prepared. */
  cluster?: Identity;
  node?: { name: string; controlPlane: boolean; addresses: string[]; podCidrs: string[] };
  etcd?: EtcdStart;
  /** The identity of this host's etcd member when it was sealed. */
  etcdIdentity?: EtcdIdentity;
  programs: string[];
  modules: string[];
  sysctls: string[];
  units: string[];
  /** Each file's last written checksum, which distinguishes drift from a spec change, and what it restarts. */
  files: Record<string, FileRecord>;
  /** Directories that were created for managed files. */
  folders: string[];
  /** Each file has its size and timestamp, so that a change is detected without reading it. */
  artifacts: Record<string, { version: string; files: Record<string, string> }>;
  leftovers: CleanupTargets;
  /** Pending restarts for files already written. */
  pending: string[];
  /** A run took this node out of service, and has not yet returned it to service. */
  interrupted?: boolean;
  /** The etcd token of a restore whose data is ready here. It is `decided` once all control planes have theirs. */
  restore?: { token?: string; decided: boolean };
  before: {
    containerd: boolean;
    tables: string[];
    /** Those that existed in the directories of `leftovers` before those became managed. */
    files?: string[];
    /** The values that `hosts.sysctls` replaced. */
    sysctls?: Record<string, string>;
  };
}
