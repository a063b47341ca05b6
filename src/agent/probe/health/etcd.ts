import { getErrorMessage } from "../../../util/errors.ts";
import { type EtcdMember, listEtcdMembers } from "../../rpc/handlers/etcd.ts";
import { checkHttpOk, getEtcdMetricsUrl, readEtcdAlarm } from "../../rpc/handlers/static-pods.ts";

export interface EtcdHealth {
  hasLeader: boolean;
  sizeBytes: number;
  /** The size that a defragmentation would leave. */
  usedBytes: number;
  quotaBytes: number;
  alarm?: string;
  /** Listed only where Hawser has installed etcdctl. A string is the reason why the list could not be read. */
  members?: EtcdMember[] | string;
}

/** Returns undefined if this host has no member that responds. `listFailedComponents` reports a stopped one. */
export async function inspectEtcd(hasEtcdctl: boolean): Promise<EtcdHealth | undefined> {
  const metrics = await Promise.try(() => checkHttpOk(`${getEtcdMetricsUrl()}/metrics`)).catch(() => undefined);
  if (metrics === undefined) return undefined;
  const readMetric = (name: string): number => Number(new RegExp(`^etcd_${name} (\\S+)`, "m").exec(metrics)?.[1]);
  const hasLeader = readMetric("server_has_leader") === 1;
  const [alarm, members] = await Promise.all([
    readEtcdAlarm(),
    hasEtcdctl && hasLeader ? listEtcdMembers().catch(getErrorMessage) : undefined,
  ]);
  return {
    hasLeader,
    sizeBytes: readMetric("mvcc_db_total_size_in_bytes"),
    usedBytes: readMetric("mvcc_db_total_size_in_use_in_bytes"),
    quotaBytes: readMetric("server_quota_backend_bytes"),
    alarm,
    members,
  };
}
