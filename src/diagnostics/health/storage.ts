/** Rules for disk space and snapshots. */
import type { Filesystem, HostHealth } from "../../agent/probe/health/index.ts";
import { formatList } from "../format.ts";
import { formatBytes, type HealthRule, type Problem } from "./problem.ts";

/** The kubelet's default eviction thresholds. */
const MIN_FREE_RATIO = 0.1;
const MIN_FREE_INODE_RATIO = 0.05;
/** With this much free, a large disk is not reported whatever the ratio. */
const AMPLE_FREE_BYTES = 10 * 2 ** 30;
/** The timer's random delay, and the time that a snapshot takes. */
const SNAPSHOT_GRACE_HOURS = 1;

const describeUsage = ({ freeBytes, totalBytes, freeInodeRatio }: Filesystem): string =>
  `${formatBytes(freeBytes)} of ${formatBytes(totalBytes)} and ${Math.floor(freeInodeRatio * 100)}% of the inodes are free`;

const isNearlyFull = ({ freeBytes, totalBytes, freeInodeRatio }: Filesystem): boolean =>
  freeBytes < Math.min(AMPLE_FREE_BYTES, MIN_FREE_RATIO * totalBytes) || freeInodeRatio < MIN_FREE_INODE_RATIO;

/** A filesystem that holds only snapshots is left to `findSnapshotProblems`. */
export const findDiskProblems: HealthRule = ({ filesystems, snapshots }) =>
  filesystems
    .filter((filesystem) => isNearlyFull(filesystem) && filesystem.paths[0] !== snapshots?.directory)
    .map((filesystem) => ({
      cause: "disk-space",
      message: `the filesystem of ${formatList(filesystem.paths)} is nearly full`,
      fix: "Free space there, or grow the filesystem. `crictl rmi --prune` removes unused images.",
      evidence: [describeUsage(filesystem)],
    }));

export const findSnapshotProblems: HealthRule = (health) => {
  if (!health.snapshots?.intervalHours) return [];
  const { directory, intervalHours, idleSeconds = 0, failureLog = [] } = health.snapshots;
  const fullFilesystem = findFullSnapshotFilesystem(health);
  const isOverdue = idleSeconds > (intervalHours + SNAPSHOT_GRACE_HOURS) * 3600;
  const reasons = [
    ...(failureLog.length > 0 ? ["the last scheduled snapshot failed"] : []),
    ...(isOverdue ? [`no snapshot was saved within backup.everyHours=${intervalHours}`] : []),
    ...(fullFilesystem ? [`backup.folder ${directory} has no space for a snapshot`] : []),
  ];
  if (reasons.length === 0) return [];
  const repair = fullFilesystem ? `Free space in ${directory}` : "Correct what `journalctl -u hawser-snapshot` reports";
  const problem: Problem = {
    cause: "snapshot-failed",
    message: reasons.join("; "),
    fix: `${repair}, then run \`systemctl start hawser-snapshot\` there. Meanwhile, save a copy with \`hawser backup -o FILE\`.`,
    evidence: [...(fullFilesystem ? [describeUsage(fullFilesystem)] : []), ...failureLog.toReversed()],
  };
  return [problem];
};

/** A snapshot needs space for a copy of the database, and for the archive that holds it. */
function findFullSnapshotFilesystem({ filesystems, snapshots, etcd }: HostHealth): Filesystem | undefined {
  return filesystems.find(
    ({ paths, freeBytes }) => paths.includes(snapshots?.directory ?? "") && freeBytes <= 2 * (etcd?.sizeBytes ?? 0),
  );
}
