import { spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useHosts } from "../lab/support/cluster.ts";
import {
  buildDropRule,
  expectDiagnosis,
  expectNoFindings,
  NETWORK_FAULTS,
  REMOVE_RULES,
  runCheck,
} from "../lab/support/network-faults.ts";

const cluster = useHosts({ controlPlanes: 1, workers: 2 });

describe("on unprovisioned hosts", () => {
  it("names a cloned host and a closed port, and `up` creates no cluster over them", async () => {
    const [own, other] = await Promise.all(["w-1", "w-2"].map((host) => cluster.sh(host, "cat /etc/machine-id")));
    await cluster.sh("w-1", `echo ${other} >/etc/machine-id; ${buildDropRule("input", "udp dport 8472 drop")}`);
    const report = await runCheck(cluster);
    const refused = await cluster.hawser(["up"]);
    await cluster.sh("w-1", `echo ${own} >/etc/machine-id; ${REMOVE_RULES}`);

    expect(report.mode).toBe("preflight");
    expect(report.findings.map(({ cause, nodes }) => [cause, nodes])).toEqual([
      ["cloned-identity", ["w-1", "w-2"]],
      ["port-blocked", ["w-1"]],
    ]);
    expect(refused.stderr).toContain("w-1: UDP 8472 from cp-1 and w-2 does not arrive");
    expect(refused.exitCode).toBe(1);
    await cluster.sh("cp-1", "test ! -e /etc/kubernetes/pki/ca.key; test ! -e /var/lib/hawser/applied.json");
    expect(await cluster.sh("w-2", "nft list tables")).toBe("");
    await expectNoFindings(cluster);
  });
});

describe("on a cluster", () => {
  beforeAll(async () => {
    await cluster.up();
    await cluster.connect();
    // A check without SSH cannot import it from the bundle.
    await importImage(cluster.lab, BUSYBOX_IMAGE);
  });

  it("finds nothing in 30 runs under CPU load", { timeout: 1_200_000 }, async () => {
    for (let core = 0; core < availableParallelism(); core++) {
      const load = spawn(process.execPath, ["--eval", "for (;;);"]);
      onTestFinished(() => void load.kill());
    }
    for (let round = 0; round < 10; round++)
      await Promise.all([true, true, false].map((ssh) => expectNoFindings(cluster, { ssh })));
  });

  it("shows progress, and reports nothing for a kube-proxy that lags behind the first probes", async () => {
    const fault = NETWORK_FAULTS["a frozen kube-proxy"];
    await fault.apply(cluster);
    const running = cluster.hawser(["check"]);
    const { promise: firstRound, resolve } = Promise.withResolvers<void>();
    running.stderr.on("data", (chunk) => String(chunk).includes("probe the pod network: done") && resolve());
    await Promise.race([firstRound, running]);
    await fault.repair(cluster);
    const { exitCode, all, stderr } = await running;
    expect(exitCode, all).toBe(0);
    expect(stderr).toContain("repeat and trace the failed probes: done");
  });

  it.each(Object.entries(NETWORK_FAULTS))("names %s alone, and is clean after the repair", async (_, fault) => {
    await expectDiagnosis(cluster, fault, { alsoWithoutSsh: true });
    await expectNoFindings(cluster);
  });

  it("stops a rolling update at a node that is off the network", async () => {
    const fault = NETWORK_FAULTS["the tunnel's port, inbound"];
    const file = cluster.edit((file) => {
      file.overrides.kubelet.maxPods = 99;
      file.upgrade = { timeoutSeconds: 30 };
    }, "changed.yaml");
    await fault.apply(cluster);
    const stopped = await cluster.hawser(["up", "--yes"], { file });
    await fault.repair(cluster);
    expect(stopped.stderr).toMatch(/w-1: reconfigure the node: w-1: UDP 8472 .* does not arrive/);
    expect(await cluster.sh("cp-1", "grep -c 'maxPods: 99' /var/lib/kubelet/config.yaml")).toBe("1");
    expect(await cluster.sh("w-2", "grep -c 'maxPods: 99' /var/lib/kubelet/config.yaml || true")).toBe("0");
  });
});
