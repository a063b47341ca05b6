import { expect } from "vitest";
import type { Status } from "../../../src/index.ts";
import { type TestCluster, waitUntil } from "./cluster.ts";
import { expectOnlyFinding, runCheck } from "./network-faults.ts";

/** A real fault on a cluster of three control planes and a worker. `repair` follows the finding's `fix`. */
export interface HealthFault {
  cause: string;
  nodes: string[];
  message: RegExp;
  apply(cluster: TestCluster): Promise<unknown>;
  repair(cluster: TestCluster, fix: string): Promise<unknown>;
}

const CONTROL_PLANES = ["cp-1", "cp-2", "cp-3"];
const SNAPSHOT_DIRECTORY = "/var/backups/hawser";
const KUBELET_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem";

const runOnControlPlanes = (cluster: TestCluster, script: string) =>
  Promise.all(CONTROL_PLANES.map((host) => cluster.sh(host, script)));

/** The first command that `fix` quotes and that starts with `prefix`. */
function extractCommand(fix: string, prefix: string) {
  const command = fix.split("`").find((part, index) => index % 2 === 1 && part.startsWith(prefix));
  if (!command) throw new Error(`the fix has no ${prefix} command: ${fix}`);
  return command;
}

function runUpFromFix(cluster: TestCluster, fix: string) {
  expect(extractCommand(fix, "hawser")).toBe("hawser up");
  return cluster.up();
}

const createWebhookFault = (clientConfig: object, resources: string[]): HealthFault => ({
  cause: "webhook-down",
  nodes: [],
  message: /^The admission webhook dead\.example\.org cannot be called/,
  apply: (cluster) =>
    cluster.kube.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: "dead" },
      webhooks: [
        {
          name: "dead.example.org",
          clientConfig,
          rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources }],
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
        },
      ],
    }),
  repair: (cluster, fix) => cluster.kubectl(extractCommand(fix, "kubectl").split(" ").slice(1)),
});

export const HEALTH_FAULTS = {
  "a webhook without a Service": createWebhookFault({ service: { namespace: "default", name: "gone" } }, [
    "namespaces",
  ]),
  "a webhook at a closed port": createWebhookFault({ url: "https://127.0.0.1:1/" }, ["pods"]),
  "a stopped containerd": {
    cause: "runtime-down",
    nodes: ["w-1"],
    message: /^w-1: containerd is not running$/,
    apply: (cluster) => cluster.sh("w-1", "systemctl stop containerd"),
    repair: runUpFromFix,
  },
  "a missing etcd manifest": {
    cause: "control-plane-down",
    nodes: ["cp-2"],
    message: /^cp-2: etcd is not running: its manifest \/etc\/kubernetes\/manifests\/etcd.yaml is missing$/,
    apply: (cluster) =>
      cluster.sh("cp-2", "mv /etc/kubernetes/manifests/etcd.yaml /root; while pgrep -x etcd; do sleep 0.2; done"),
    repair: runUpFromFix,
  },
  "a missing API balancer manifest": {
    cause: "control-plane-down",
    nodes: ["w-1"],
    message: /^w-1: api-balancer is not running: its manifest .* is missing$/,
    apply: (cluster) => cluster.sh("w-1", "mv /etc/kubernetes/manifests/api-balancer.yaml /root"),
    repair: runUpFromFix,
  },
  "an expired kubelet certificate": {
    cause: "certificate-expiry",
    nodes: ["w-1"],
    message: /^w-1: the kubelet's client certificate has expired$/,
    async apply(cluster) {
      const pem = await cluster.sh("w-1", `cat ${KUBELET_CERTIFICATE}`);
      const expired = await cluster.sh(
        "cp-1",
        `cd /etc/kubernetes/pki; echo '${pem}' |
        openssl x509 -CA ca.crt -CAkey ca.key -not_before 20200101000000Z -not_after 20210101000000Z`,
      );
      const replaced = pem.replace(/-----BEGIN CERTIFICATE.*END CERTIFICATE-----/s, expired);
      await cluster.sh("w-1", `echo '${replaced}' >${KUBELET_CERTIFICATE}; systemctl restart kubelet`);
    },
    repair: runUpFromFix,
  },
  "full snapshot directories": {
    cause: "snapshot-failed",
    nodes: CONTROL_PLANES,
    message: /: the last scheduled snapshot failed; backup.folder \/var\/backups\/hawser has no space for a snapshot$/,
    apply: (cluster) =>
      runOnControlPlanes(
        cluster,
        `mkdir -p ${SNAPSHOT_DIRECTORY}; mount -t tmpfs -o size=64k full ${SNAPSHOT_DIRECTORY}
        head -c 65536 /dev/zero >${SNAPSHOT_DIRECTORY}/filler; ! systemctl start hawser-snapshot`,
      ),
    async repair(cluster, fix) {
      const backup = await cluster.hawser(["backup", "-o", `${cluster.lab.dir}/while-full.tar`]);
      await runOnControlPlanes(cluster, `umount ${SNAPSHOT_DIRECTORY}; ${extractCommand(fix, "systemctl")}`);
      expect(backup.exitCode, backup.all).toBe(0);
      expect(backup.stderr).toContain("retains no copy in backup.folder");
      expect(await runOnControlPlanes(cluster, "find /var/lib/hawser /dev/shm -name 'hawser-snapshot-*'")).toEqual([
        ...["", "", ""],
      ]);
    },
  },
} satisfies Record<string, HealthFault>;

export async function readStatus(cluster: TestCluster): Promise<Status> {
  const { stdout, stderr, exitCode } = await cluster.hawser(["status", "--json", "--exit-code"]);
  if (!stdout) throw new Error(stderr);
  const status: Status = JSON.parse(stdout);
  expect(exitCode).toBe(status.ok ? 0 : 1);
  return status;
}

export const waitUntilHealthy = (cluster: TestCluster) =>
  waitUntil("a healthy status", async () =>
    expect(await readStatus(cluster)).toMatchObject({ ok: true, problems: [] }),
  );

/** Expects `status` and `check` to report the same single problem, and its fix to remove it. */
export async function expectHealthDiagnosis(cluster: TestCluster, fault: HealthFault) {
  await fault.apply(cluster);
  const status = await waitUntil("a problem", async () => {
    const status = await readStatus(cluster);
    expect(status.ok).toBe(false);
    return status;
  });
  try {
    for (const findings of [status.problems, (await runCheck(cluster)).findings]) {
      expectOnlyFinding({ findings }, fault.cause, fault.nodes);
      expect(findings[0]?.message).toMatch(fault.message);
    }
  } finally {
    await fault.repair(cluster, status.problems.find(({ cause }) => cause === fault.cause)?.fix ?? "");
  }
  await waitUntilHealthy(cluster);
}
