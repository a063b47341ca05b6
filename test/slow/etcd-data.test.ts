/** Control planes that boot without their etcd disks. Each test depends on the previous one. */
import { expect, it } from "vitest";
import { startHost, stopHost } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { waitForAllReady } from "../lab/support/observe.ts";

const CONTROL_PLANES = ["cp-1", "cp-2", "cp-3"];
const WITHOUT_DISK = ["cp-2", "cp-3"];
const MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";

const cluster = useCluster({ controlPlanes: 3, workers: 0 }, (file) => {
  file.ingress = { controller: "none" };
});
const marker = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "precious", namespace: "default" } };
const runOnEach = <T>(hosts: string[], action: (host: string) => Promise<T>) => Promise.all(hosts.map(action));
const runWithEtcdStopped = (host: string, script: string) =>
  cluster.sh(host, `systemctl stop kubelet; pkill -KILL --exact etcd || true; ${script}`);

async function expectEveryCommandToStop(message: string | RegExp) {
  for (const command of [["plan"], ["up", "--yes"], ["status"]]) {
    const { exitCode, all } = await cluster.hawser(command);
    expect(all).toMatch(message);
    expect(exitCode).toBe(1);
  }
}

it("seals each member without restarting it", async () => {
  await cluster.kube.apply(marker);
  for (const host of CONTROL_PLANES) {
    expect(await cluster.sh(host, `cat ${MANIFEST}`)).toContain("--initial-cluster-state=existing");
    expect(await cluster.sh(host, "pgrep --list-full --exact etcd")).toContain("--initial-cluster-state=new");
  }
});

it("starts a member with the sealed flags the next time, although its kubelet has not restarted", async () => {
  await cluster.sh("cp-3", "pkill --exact etcd");
  await waitUntil("the new etcd", () => cluster.sh("cp-3", "pgrep --list-full --exact etcd | grep state=existing"));
  await waitForAllReady(cluster);
});

it("bootstraps no cluster on two empty disks, and joins none", async () => {
  await runOnEach(WITHOUT_DISK, (host) => runWithEtcdStopped(host, "mv /var/lib/etcd/member /var/lib/unmounted"));
  await runOnEach(CONTROL_PLANES, (host) => stopHost(cluster.lab, host));
  await runOnEach(CONTROL_PLANES, (host) => startHost(cluster.lab, host));
  await waitUntil("cp-1's etcd", () => cluster.sh("cp-1", "curl -fs http://127.0.0.1:2381/metrics >/dev/null"));
  await runOnEach(WITHOUT_DISK, (host) =>
    waitUntil("etcd to give up", () =>
      cluster.sh(host, "grep -q 'cannot fetch cluster info' /var/log/pods/*_etcd-*/etcd/*"),
    ),
  );
  expect(await runOnEach(WITHOUT_DISK, (host) => cluster.sh(host, "find /var/lib/etcd -name '*.wal'"))).toEqual([
    "",
    "",
  ]);
  await expectEveryCommandToStop(/cp-2( and cp-3)?: the etcd data in \/var\/lib\/etcd is gone/);
});

it("names members that were forced to bootstrap one", async () => {
  const { etcd } = JSON.parse(await cluster.sh("cp-2", "cat /var/lib/hawser/record.json"));
  const flags = `s|--initial-cluster=[^"]*|--initial-cluster=${etcd.members}|; s|--initial-cluster-state=existing|--initial-cluster-state=new|`;
  await runOnEach(WITHOUT_DISK, (host) =>
    runWithEtcdStopped(host, `cp ${MANIFEST} /root; sed -i '${flags}' ${MANIFEST}`),
  );
  await runWithEtcdStopped("cp-1", "");
  await runOnEach(WITHOUT_DISK, (host) => cluster.sh(host, `sed -i "/^ *uid:/d" ${MANIFEST}; systemctl start kubelet`));
  await waitUntil("the empty etcd", () => cluster.sh("cp-2", "curl -fs http://127.0.0.1:2381/health"), 120);
  await expectEveryCommandToStop(/cp-2( and cp-3)?: the etcd member is foreign: its cluster ID is/);
});

it("has all its data once the disks are back", async () => {
  const remount = `rm -r /var/lib/etcd/member; mv /var/lib/unmounted /var/lib/etcd/member; cp /root/etcd.yaml ${MANIFEST}`;
  await runOnEach(WITHOUT_DISK, (host) => runWithEtcdStopped(host, remount));
  await runOnEach(CONTROL_PLANES, (host) => stopHost(cluster.lab, host));
  await runOnEach(CONTROL_PLANES, (host) => startHost(cluster.lab, host));
  await waitForAllReady(cluster);
  expect(await cluster.kube.read(marker)).toBeDefined();
  expect((await cluster.json(["plan"])).changes).toEqual([]);
}, 600_000);

it("is not wiped by down while a majority is unreachable", async () => {
  await runOnEach(WITHOUT_DISK, (host) => stopHost(cluster.lab, host));
  expect((await cluster.hawser(["down", "lab", "--yes"])).stderr).toContain("the lock needs a majority");
  await cluster.sh("cp-1", "test -d /var/lib/etcd/member");
});
