/** Once a member has its data, it may start from that data only: an empty disk must never become an empty cluster. */
import { parse } from "yaml";
import { PATHS } from "../../../protocol/paths.ts";
import type { EtcdIdentity } from "../../../state/host-record.ts";
import { HawserError } from "../../../util/errors.ts";
import { toYaml } from "../../../util/formats.ts";
import { waitFor } from "../../../util/wait.ts";
import { signal } from "../../command.ts";
import { listRunningContainers, runCtr } from "../../cri.ts";
import { listDirectory, readText, writeText } from "../../files.ts";
import { updateRecord } from "../../record.ts";
import { runEtcdctl } from "./etcd.ts";
import { getGeneratedPath, getManifestPath } from "./static-pods.ts";

const MARKER_KEY = "/registry/namespaces/kube-system";

/** An etcd that fails to start still creates `member/snap/db`, so only the write-ahead log shows that there is data. */
export function hasEtcdData(): boolean {
  return listDirectory(`${PATHS.etcd}/member/wal`).some((name) => name.endsWith(".wal"));
}

/** From this host's member alone, so that it needs no quorum. */
export async function readEtcdIdentity(): Promise<EtcdIdentity> {
  const fields = await runEtcdctl("get", MARKER_KEY, "--consistency=s", "--write-out=fields", "--command-timeout=2s");
  const [clusterId, revision] = ["ClusterID", "Revision"].map(
    (key) => new RegExp(`^"${key}" : (\\d+)`, "m").exec(fields)?.[1],
  );
  if (!clusterId || !revision) throw new HawserError("etcdctl printed no cluster ID and revision");
  const marker = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/.exec(fields)?.[0];
  return { clusterId, marker, revision: Number(revision) };
}

/** The flags with which a member that has no data can neither bootstrap a cluster nor join one through a peer. */
export function sealCommand(command: string[]): string[] {
  const getValue = (name: string): string | undefined =>
    command.find((arg) => arg.startsWith(`--${name}=`))?.slice(name.length + 3);
  const values: Record<string, string> = {
    "--initial-cluster": `${getValue("name")}=${getValue("initial-advertise-peer-urls")}`,
    "--initial-cluster-state": "existing",
  };
  return command.flatMap((arg) => {
    const [flag = ""] = arg.split("=");
    if (flag === "--initial-cluster-token") return [];
    return flag in values ? `${flag}=${values[flag]}` : arg;
  });
}

/** Seals the running member's manifest without a restart, and records what the member holds. */
export async function sealEtcd({ timeoutSeconds }: { timeoutSeconds: number }): Promise<void> {
  const etcdIdentity = await waitFor("etcd to respond", { timeoutSeconds, signal }, readEtcdIdentity);
  // If the pod's UID is unchanged, the kubelet applies new flags only at the next start.
  const uid = await readPodUid();
  for (const path of [getGeneratedPath("etcd"), getManifestPath("etcd")]) {
    const pod = parse(readText(path) ?? "", { version: "1.1" });
    if (!pod) continue;
    pod.spec.containers[0].command = sealCommand(pod.spec.containers[0].command);
    writeText(path, toYaml({ ...pod, metadata: { ...pod.metadata, uid } }), 0o600, { durable: true });
  }
  updateRecord((record) => {
    record.etcdIdentity = etcdIdentity;
  });
}

async function readPodUid(): Promise<string> {
  for (const id of await listRunningContainers("etcd")) {
    const { Labels = {} } = JSON.parse(await runCtr("containers", "info", id));
    if (Labels["io.kubernetes.pod.name"]?.startsWith("etcd-")) return Labels["io.kubernetes.pod.uid"];
  }
  throw new HawserError("etcd's container is not running", { fix: "Run again." });
}
