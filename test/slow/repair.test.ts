/** A kubelet that has not reached the API since it started ends no static pod, so these must do without it. */
import { expect, it } from "vitest";
import { startHost, stopHost } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";

const cluster = useCluster({ controlPlanes: 1, workers: 0 }, (file) => {
  file.ingress = { controller: "none" };
});
const marker = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "marker", namespace: "default" } };

async function rebootWithBrokenApiServer() {
  await cluster.sh(
    "cp-1",
    "sed -i 's/--allow-privileged/--no-such-flag/' /etc/kubernetes/manifests/kube-apiserver.yaml",
  );
  await stopHost(cluster.lab, "cp-1");
  await startHost(cluster.lab, "cp-1");
  await waitUntil("etcd to run", () => cluster.sh("cp-1", "pgrep --exact etcd"));
}

it("up repairs an API server's manifest after a reboot", async () => {
  await cluster.kube.apply(marker);
  await rebootWithBrokenApiServer();
  await cluster.up();
  await cluster.connect();
  expect(await cluster.kube.read(marker)).toBeDefined();
});

it("a restore succeeds after such a reboot", async () => {
  const archive = `${cluster.lab.dir}/backup.tar`;
  await cluster.json(["backup", "-o", archive]);
  await cluster.kube.delete(marker);
  await rebootWithBrokenApiServer();
  await cluster.json(["restore", archive, "--yes"]);
  await cluster.connect();
  expect(await cluster.kube.read(marker)).toBeDefined();
});

it("the only control plane gets its old manifests back when the new ones fail under a restarted kubelet", async () => {
  const file = cluster.edit((file) => {
    file.upgrade = { timeoutSeconds: 20 };
    file.overrides.kubelet.maxPods = 99;
    file.overrides.kubeadm.clusterConfiguration = { apiServer: { extraArgs: [{ name: "no-such-flag", value: "1" }] } };
  }, "bad.yaml");
  const { stderr, exitCode } = await cluster.hawser(["up", "--yes"], { file });
  expect(stderr).toContain("cp-1 is rolled back, and is healthy.");
  expect(exitCode).toBe(1);
});
