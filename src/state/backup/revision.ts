/** If the clock is behind the backup, this still far exceeds any revision that clients have seen. */
const FALLBACK_BUMP = 1_000_000_000;

/**
 * How far to raise a backup's revision, so that it exceeds any that a client has seen. A client that is ahead of etcd
 * gets no error and no events. The old etcd may be lost, and a fixed amount would repeat revisions when a backup
 * is restored twice, so the revision becomes the time in microseconds, which grows faster than any etcd's.
 */
export function computeRevisionBump(backupRevision: number, nowMs: number): number {
  const bump = nowMs * 1000 - backupRevision;
  return bump > 0 ? bump : FALLBACK_BUMP;
}
