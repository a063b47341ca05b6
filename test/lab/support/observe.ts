import type { V1Node } from "@kubernetes/client-node";
import { getNotReadyReason, getObjectName } from "../../../src/kube/nodes.ts";
import { type TestCluster, waitUntil } from "./cluster.ts";

/** The processes and files of Kubernetes on each host. Any restart or write changes it. */
export async function computeFingerprints(cluster: TestCluster, hosts: string[]) {
  const script = `systemctl show -p InvocationID containerd kubelet hawser-agent
    pgrep '^(etcd|kube-|haproxy|coredns)' || true
    find /etc/kubernetes /etc/hawser /usr/local/bin /var/lib/hawser/applied.json -type f -printf '%p %T@\\n' 2>/dev/null | sort`;
  return Object.fromEntries(await Promise.all(hosts.map(async (host) => [host, await cluster.sh(host, script)])));
}

/** Without the files, which may follow the list of nodes. */
export async function listProcesses(cluster: TestCluster, hosts: string[]) {
  const fingerprints: string[] = Object.values(await computeFingerprints(cluster, hosts));
  return fingerprints.map((fingerprint) => fingerprint.replace(/^\/.*\n?/gm, ""));
}

export async function listNodeSummaries(cluster: TestCluster) {
  const items = await cluster.kube.list<V1Node>("/api/v1/nodes");
  return items.map((node) => ({
    name: getObjectName(node),
    ready: !getNotReadyReason(node),
    cordoned: node.spec?.unschedulable ?? false,
    version: node.status?.nodeInfo?.kubeletVersion.replace(/^v|[-+].*/g, ""),
  }));
}

export function waitForAllReady(cluster: TestCluster) {
  return waitUntil(
    "every node to be Ready",
    async () => {
      const { nodes, isApiAvailable } = await cluster.json(["status"]);
      const problems = nodes.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`));
      if (!isApiAvailable || problems.length > 0) throw new Error(problems.join("; "));
    },
    120,
  );
}

export async function listEtcdMembers(cluster: TestCluster, host: string) {
  const pki = "/etc/kubernetes/pki/etcd";
  const tls = `--cacert ${pki}/ca.crt --cert ${pki}/healthcheck-client.crt --key ${pki}/healthcheck-client.key`;
  const rows = (await cluster.sh(host, `etcdctl ${tls} member list`)).split("\n").map((row) => row.split(", "));
  return rows.map(([, , name, , , learner]) => (learner === "true" ? `${name} (learner)` : name)).sort();
}
