import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Namespace } from "@kubernetes/client-node";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import type { Report } from "../../../src/diagnostics/index.ts";
import { CLI, type TestCluster, waitUntil } from "../support/cluster.ts";
import { expectHealthDiagnosis, HEALTH_FAULTS } from "../support/health-faults.ts";
import { expectDiagnosis, expectNoFindings, NETWORK_FAULTS, runCheck } from "../support/network-faults.ts";

const listPassedKinds = ({ results }: Report) =>
  [...new Set(results.filter(({ status }) => status === "passed").map(({ kind }) => kind))].sort();
const POD_PROBE_KINDS = [
  ...["api-to-kubelet", "api-to-pod", "deny", "dns", "dns-server", "ingress", "large", "local-service", "node-port"],
  ...["pod", "service"],
];

async function listCheckNamespaces(cluster: TestCluster) {
  const all = await cluster.kube.list<V1Namespace>("/api/v1/namespaces?labelSelector=hawser.io/check");
  return all.filter(({ metadata }) => !metadata?.deletionTimestamp).map(({ metadata }) => metadata?.name);
}

/** test/slow/check.test.ts has every fault, also those made by a policy, which `cis` here would outweigh. */
export function testNetworkCheck(cluster: TestCluster) {
  describe("check", () => {
    it("passes every kind of probe on a healthy cluster, and writes its reports", async () => {
      const [page, junit] = [join(cluster.lab.dir, "report.html"), join(cluster.lab.dir, "junit.xml")];
      const report = await runCheck(cluster, { args: ["--report", page, "--junit", junit] });
      expect(report.findings).toEqual([]);
      expect(listPassedKinds(report)).toEqual([...POD_PROBE_KINDS, "flow", "host-to-pod", "mtu"].sort());
      expect(readFileSync(page, "utf8")).toContain("No findings");
      expect(readFileSync(junit, "utf8")).toContain('failures="0"');
      expect(await listCheckNamespaces(cluster)).toEqual([]);
    });

    it.each([
      ["SIGINT", ["--kubeconfig", "kubeconfig"]],
      ["SIGKILL", ["-f", "cluster.yaml"]],
    ] as const)("removes its pods after %s, with %j", async (signal, args) => {
      const running = execa("node", [CLI, "check", ...args], { cwd: cluster.lab.dir, reject: false });
      await waitUntil("its namespace", async () => expect(await listCheckNamespaces(cluster)).toHaveLength(1));
      running.kill(signal);
      expect((await running).stdout).toBe("");
      await waitUntil("it to go", async () => expect(await listCheckNamespaces(cluster)).toEqual([]), 10);
    });

    it("fails an `up` that has nothing to change over a dead network, unless told to tolerate it", async () => {
      const fault = NETWORK_FAULTS["the tunnel's port, inbound"];
      await fault.apply(cluster);
      const refused = await cluster.hawser(["up"]);
      const tolerated = await cluster.hawser(["up", "--tolerate", "port-blocked"]);
      await fault.repair(cluster);
      expect(refused.stderr).toMatch(/w-1: UDP 8472 from cp-1.* does not arrive.*\[port-blocked\]/);
      expect([refused.exitCode, refused.stdout]).toEqual([1, ""]);
      expect(tolerated.exitCode, tolerated.stderr).toBe(0);
    });

    it("names a narrow path, and nothing else", () => expectDiagnosis(cluster, NETWORK_FAULTS["a narrow path"]));

    it("names a webhook that cannot be called, as status does", () =>
      expectHealthDiagnosis(cluster, HEALTH_FAULTS["a webhook without a Service"]));

    it("detects the mesh and probes the hosts with --host-access", async () => {
      const report = await runCheck(cluster, { ssh: false, args: ["--host-access"] });
      expect(report.findings).toEqual([]);
      expect(report.notes).toEqual(["The network plugin is mesh. Between nodes it uses vxlan on UDP 8472."]);
      expect(listPassedKinds(report)).toEqual([...POD_PROBE_KINDS, "flow", "host-to-pod", "mtu"].sort());
      expect(await listCheckNamespaces(cluster)).toEqual([]);
    });

    it("is clean after the repairs, and with a kubeconfig alone skips what needs a host", async () => {
      const report = await expectNoFindings(cluster, { ssh: false });
      expect(listPassedKinds(report)).toEqual(POD_PROBE_KINDS);
      expect(report.skipped.map(({ probe, reason }) => `${probe}: ${reason}`)).toEqual([
        "port between hosts: the probe needs SSH or --host-access",
        "full-size packet between hosts: the probe needs SSH or --host-access",
        "host to pod: the probe needs SSH or --host-access",
        "DNS for outside names: the probe needs SSH or --host-access",
      ]);
    });
  });
}
