import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS } from "../../../protocol/rpc.ts";
import type { Applied } from "../../../state/applied.ts";
import { ENTRIES } from "../../../state/backup/format.ts";
import { computeRevisionBump } from "../../../state/backup/revision.ts";
import type { EtcdStart } from "../../../state/host-record.ts";
import { runCommand } from "../../command.ts";
import { requireRecord, updateRecord, writeState } from "../../record.ts";
import { getCachePath } from "./artifacts.ts";
import { discardCheckpoint } from "./checkpoint.ts";
import { type Enrollment, enroll, recordApplied } from "./identity.ts";
import { stopComponents } from "./static-pods.ts";

/** Beside the live data, so that the two can be exchanged by renaming. */
const STAGING_DIRECTORY = `${PATHS.etcd}/restoring`;
const MEMBER_CONFIG_PATH = `${STAGING_DIRECTORY}/seat.json`;

/** Short, since the quorum may be lost already, and any further writes go to data that is about to be replaced. */
const GRACE_SECONDS = 5;

/** This host's configuration after the restore. */
interface MemberConfig {
  /** A stored key. */
  claim: Enrollment & { etcd: EtcdStart };
  applied: Applied;
}

export interface RestoreInput extends MemberConfig {
  /** The backup's name in the cache. */
  archive: string;
  fromRunningEtcd: boolean;
  peerUrl: string;
}

/** Stages this member's new data and everything else needed to finish the restore. The running etcd is unaffected. */
export async function stageRestore({
  archive,
  fromRunningEtcd,
  peerUrl,
  ...memberConfig
}: RestoreInput): Promise<void> {
  const { node, etcd } = memberConfig.claim;
  rmSync(STAGING_DIRECTORY, { recursive: true, force: true });
  mkdirSync(STAGING_DIRECTORY, { recursive: true, mode: 0o700 });
  await runCommand("tar", [
    "--extract",
    "--file",
    getCachePath(archive),
    "--directory",
    STAGING_DIRECTORY,
    ENTRIES.database,
  ]);
  rmSync(getCachePath(archive));
  const [etcdutl, database] = [`${PATHS.bin}/etcdutl`, join(STAGING_DIRECTORY, ENTRIES.database)];
  const { revision } = JSON.parse(await runCommand(etcdutl, ["snapshot", "status", database, "--write-out=json"]));
  // The record's time is the same on every member, as the revision must be.
  const bump = computeRevisionBump(revision, Date.parse(memberConfig.applied.at));
  await runCommand(etcdutl, [
    ...["snapshot", "restore", database, `--data-dir=${STAGING_DIRECTORY}/data`],
    ...[`--name=${node?.name}`, `--initial-advertise-peer-urls=${peerUrl}`],
    ...[`--initial-cluster=${etcd.members}`, `--initial-cluster-token=${etcd.token}`],
    ...[`--bump-revision=${bump}`, "--mark-compacted", `--skip-hash-check=${!fromRunningEtcd}`],
  ]);
  writeState(MEMBER_CONFIG_PATH, memberConfig);
  await runCommand("sync", ["--file-system", STAGING_DIRECTORY]);
  updateRecord((record) => {
    // An earlier restore that was decided may have left the control planes with different data.
    record.restore = { token: etcd.token, decided: record.restore?.decided ?? false };
  });
}

export function decideRestore(): void {
  updateRecord(({ restore }) => {
    if (restore) restore.decided = true;
  });
}

const hasKubelet = (): boolean => requireRecord().units.includes(UNITS.kubelet);

/** Stops all components except etcd: without its quorum, an API server would not exit until it was killed. */
export async function stopForRestore(): Promise<void> {
  decideRestore();
  const clients = COMPONENTS.filter((component) => component !== "etcd");
  if (hasKubelet()) await stopComponents({ components: clients, bypassesKubelet: true, graceSeconds: GRACE_SECONDS });
}

export async function stopEtcdForRestore(): Promise<void> {
  if (hasKubelet()) await stopComponents({ components: ["etcd"], bypassesKubelet: true });
}

/** Returns the path of the old data, if there was any. */
export function swapEtcdData(): string | undefined {
  const [live, staged] = [`${PATHS.etcd}/member`, `${STAGING_DIRECTORY}/data/member`];
  if (!existsSync(staged)) return undefined;
  const memberConfig: MemberConfig = JSON.parse(readFileSync(MEMBER_CONFIG_PATH, "utf8"));
  // Its manifests are those of the etcd that this replaces.
  discardCheckpoint();
  recordApplied(memberConfig.applied);
  enroll(memberConfig.claim);
  // The restored data has a cluster ID of its own, which the next seal records.
  updateRecord((record) => {
    record.etcdIdentity = undefined;
  });
  const time = new Date().toISOString().replace(/[-:]/g, "");
  const backupPath = existsSync(live) ? `${PATHS.etcd}/before-restore-${time}` : undefined;
  if (backupPath) renameSync(live, backupPath);
  renameSync(staged, live);
  return backupPath;
}

export function endRestore(): void {
  updateRecord((record) => {
    record.restore = undefined;
  });
  rmSync(STAGING_DIRECTORY, { recursive: true, force: true });
}
