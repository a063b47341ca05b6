import { existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { PATHS } from "../../../protocol/paths.ts";
import type { Applied } from "../../../state/applied.ts";
import { readRecord, readState } from "../../record.ts";
import { type ResolverConfig, readKubeletResolverConfig } from "../resolvers.ts";
import { type Credential, listCredentials } from "./credentials.ts";
import { type EtcdHealth, inspectEtcd } from "./etcd.ts";
import { type FloatingHealth, inspectFloatingAddresses } from "./floating-addresses.ts";
import { listFailedComponents, listFailedUnits, type ProcessFailure } from "./processes.ts";
import { inspectSnapshots, type SnapshotHealth } from "./snapshots.ts";

export interface Filesystem {
  /** The data directories that are on it. */
  paths: string[];
  freeBytes: number;
  totalBytes: number;
  /** Of all inodes. 1 on a filesystem without a fixed number. */
  freeInodeRatio: number;
}

export interface HostHealth {
  /** True if Hawser manages the host, so that `hawser up` can repair it. */
  isManaged: boolean;
  /** The host's clock, in milliseconds since the Unix epoch. */
  time: number;
  failedUnits: ProcessFailure[];
  failedComponents: ProcessFailure[];
  etcd?: EtcdHealth;
  credentials: Credential[];
  filesystems: Filesystem[];
  snapshots?: SnapshotHealth;
  podResolver: ResolverConfig;
  floating?: FloatingHealth;
}

const DATA_DIRECTORIES = [PATHS.kubelet, "/var/lib/containerd", PATHS.etcd, PATHS.state];

/** Read-only. Also works on a node that another tool installed. */
export async function inspectHealth(): Promise<HostHealth> {
  const record = readRecord();
  const cluster = record?.cluster;
  const isControlPlane = Boolean(cluster && record.node?.controlPlane);
  const backup = isControlPlane ? readState<Applied>(PATHS.applied)?.spec.backup : undefined;
  const [failedUnits, failedComponents, etcd, snapshots, floating] = await Promise.all([
    listFailedUnits(cluster ? record.units : []),
    listFailedComponents(isControlPlane, cluster ? Object.keys(record.files) : []),
    inspectEtcd(isControlPlane),
    cluster && backup && inspectSnapshots(backup, cluster),
    inspectFloatingAddresses(),
  ]);
  return {
    isManaged: Boolean(cluster),
    time: Date.now(),
    failedUnits,
    failedComponents,
    etcd,
    credentials: listCredentials(),
    filesystems: listFilesystems([...DATA_DIRECTORIES.filter(existsSync), ...(backup ? [backup.folder] : [])]),
    snapshots,
    floating,
    podResolver: readKubeletResolverConfig(),
  };
}

const findExistingAncestor = (path: string): string => (existsSync(path) ? path : findExistingAncestor(dirname(path)));

function listFilesystems(directories: string[]): Filesystem[] {
  const byDevice = Map.groupBy(directories, (path) => statSync(findExistingAncestor(path)).dev);
  return [...byDevice.values()].map((paths) => {
    const { bavail, blocks, bsize, ffree, files } = statfsSync(findExistingAncestor(paths[0] ?? "/"));
    return { paths, freeBytes: bavail * bsize, totalBytes: blocks * bsize, freeInodeRatio: files ? ffree / files : 1 };
  });
}
