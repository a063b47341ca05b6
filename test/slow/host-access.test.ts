/** `check --host-access` on a cluster that plain kubeadm made, with a hand-written VXLAN network. */
import { writeFileSync } from "node:fs";
import { execa } from "execa";
import { beforeAll, expect, it } from "vitest";
import { createWithKubeadm } from "../../bench/baseline/create.ts";
import { formatReport } from "../../src/diagnostics/index.ts";
import { loadKubeClient } from "../../src/kube/kubeconfig.ts";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { CLI, useHosts, waitUntil } from "../lab/support/cluster.ts";
import { expectOnlyFinding, NETWORK_FAULTS, runCheck } from "../lab/support/network-faults.ts";

const cluster = useHosts({ controlPlanes: 1, workers: 2 });
const getArguments = () => ["--host-access", "--bundle", cluster.lab.bundle];
const runHostAccessCheck = () => runCheck(cluster, { ssh: false, args: getArguments() });
const runOnAllHosts = (script: string) => Promise.all(cluster.lab.hosts.map(({ name }) => cluster.sh(name, script)));

async function expectNothingLeft() {
  const script =
    "find /opt -maxdepth 1 -name '.hawser*'; nft list tables | grep hawser || true; pgrep -f '[a]gent.cjs' || true";
  expect(await runOnAllHosts(script)).toEqual(["", "", ""]);
  expect(await cluster.kube.list("/api/v1/pods?labelSelector=hawser.io/check")).toEqual([]);
}

beforeAll(async () => {
  await cluster.up("--stage-only");
  await createWithKubeadm(cluster.lab);
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  // w-1 then has nothing of Hawser's, and must be sent Node.js. The others spare the test that upload.
  await runOnAllHosts("rm -rf /var/lib/hawser /opt/hawser/agent.cjs; systemctl mask --now ssh");
  await cluster.sh("w-1", "rm -rf /opt/hawser");
  writeFileSync(cluster.lab.kubeconfig, await cluster.sh("cp-1", "cat /etc/kubernetes/admin.conf"), { mode: 0o600 });
  cluster.kube = await loadKubeClient(cluster.lab.kubeconfig);
  const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
  await cluster.sh(
    "cp-1",
    `${kubectl} wait --for=condition=Ready nodes --all --timeout=120s
    ${kubectl} -n kube-system rollout status deployment/coredns --timeout=120s`,
  );
});

it("finds nothing on the healthy cluster, and leaves nothing", async () => {
  const report = await runHostAccessCheck();
  expect(report.findings, formatReport(report)).toEqual([]);
  expect(report.notes).toEqual(["The network plugin is not recognized. Between nodes it uses vxlan on UDP 8472."]);
  const countPassed = (selected: string) =>
    report.results.filter(({ kind, status }) => kind === selected && status === "passed").length;
  expect(["mtu", "host-to-pod", "flow"].map(countPassed)).toEqual([6, 9, 10]);
  await waitUntil("the cleanup", expectNothingLeft);
});

it.each([
  ["the tunnel's port, inbound", /^w-1: UDP 8472 from cp-1 and w-2 does not arrive/],
  ["a narrow path", NETWORK_FAULTS["a narrow path"].message],
  ["forwarding turned off", NETWORK_FAULTS["forwarding turned off"].message],
] as const)("names %s", async (name, message) => {
  const fault = NETWORK_FAULTS[name];
  await fault.apply(cluster);
  const report = await runHostAccessCheck().finally(() => fault.repair(cluster));
  expectOnlyFinding(report, fault.cause, ["w-1"]);
  expect(report.findings[0]?.message).toMatch(message);
  expect(report.findings[0]?.fix).not.toContain("hawser up");
});

it("leaves nothing after an interrupt", async () => {
  const running = execa("node", [CLI, "check", "--kubeconfig", cluster.lab.kubeconfig, ...getArguments()], {
    reject: false,
  });
  await waitUntil("the agent", () => cluster.sh("w-1", "pgrep -f '[a]gent.cjs session'"));
  running.kill("SIGINT");
  expect((await running).stdout).toBe("");
  await waitUntil("the cleanup", expectNothingLeft);
});
