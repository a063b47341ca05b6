import { expect, it } from "vitest";
import { stopHost } from "../../src/lab/index.ts";
import { useCluster } from "../lab/support/cluster.ts";
import { expectHealthDiagnosis, HEALTH_FAULTS, readStatus, waitUntilHealthy } from "../lab/support/health-faults.ts";

const cluster = useCluster({ controlPlanes: 3, workers: 1 }, (file) => {
  file.ingress = { controller: "none" };
  const extraArgs = [{ name: "quota-backend-bytes", value: String(16 * 2 ** 20) }];
  file.overrides.kubeadm.clusterConfiguration = { etcd: { local: { extraArgs } } };
});
const CONTROL_PLANES = ["cp-1", "cp-2", "cp-3"];
const listProblems = async () => (await readStatus(cluster)).problems.map(({ cause, nodes }) => `${cause} ${nodes}`);

it("reports a new cluster as healthy", async () => {
  expect(await readStatus(cluster)).toMatchObject({ ok: true, problems: [] });
});

it.each(Object.entries(HEALTH_FAULTS))("names %s in status and check, with a fix that works", (_, fault) =>
  expectHealthDiagnosis(cluster, fault),
);

it("names an etcd that has reached its quota, with a fix that works", async () => {
  const etcdctl = `etcdctl --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key`;
  await cluster.sh(
    "cp-1",
    `cd /etc/kubernetes/pki/etcd; while yes | head -c 1000000 | ${etcdctl} put filler; do :; done
    ${etcdctl} compact --physical $(${etcdctl} del filler -w fields | awk '/"Revision"/ { print $3 }')`,
  );
  const { problems } = await readStatus(cluster);
  expect(problems).toMatchObject([{ cause: "etcd-space", message: expect.stringContaining("NOSPACE") }]);
  const check = await cluster.hawser(["check"]);
  expect([check.exitCode, check.stdout]).toEqual([1, expect.stringContaining("[etcd-space]")]);

  const defragment = problems[0]?.fix.split("`")[1] ?? "";
  for (const host of CONTROL_PLANES) await cluster.sh(host, defragment);
  await cluster.sh("cp-1", defragment.replace(/defrag$/, "alarm disarm"));
  await waitUntilHealthy(cluster);
});

it("fails a script only with --exit-code when a control plane is off", async () => {
  await stopHost(cluster.lab, "cp-3");
  expect(await listProblems()).toContain("host-unreachable cp-3");
  const { exitCode, stdout } = await cluster.hawser(["status"]);
  expect([exitCode, stdout]).toEqual([0, expect.stringContaining("[host-unreachable] cp-3: SSH to")]);
});
