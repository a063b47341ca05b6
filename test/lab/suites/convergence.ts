import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { loadSpec, up } from "../../../src/index.ts";
import { CLI, type TestCluster, waitUntil } from "../support/cluster.ts";
import { computeFingerprints } from "../support/observe.ts";
import { countRoundTrips } from "../support/round-trips.ts";

const HOSTS = ["cp-1", "cp-2", "cp-3", "w-1"];

export function testConvergence(cluster: TestCluster) {
  describe("a cluster that is up", () => {
    it("is left exactly as it is by a second up, in three round trips a host", async () => {
      const before = await computeFingerprints(cluster, HOSTS);
      const spec = await loadSpec(cluster.lab.clusterFile);
      const roundTripCount = await countRoundTrips(async () => expect((await up(spec)).changes).toEqual([]));
      expect([2, 3]).toContain(roundTripCount);
      expect(await computeFingerprints(cluster, HOSTS)).toEqual(before);
    });

    it("keeps Secrets encrypted in etcd", async () => {
      const metadata = { name: "at-rest", namespace: "default" };
      await cluster.kube.apply({ apiVersion: "v1", kind: "Secret", metadata, stringData: { key: "plain-words" } });
      const pki = "/etc/kubernetes/pki/etcd";
      const tls = `--cacert ${pki}/ca.crt --cert ${pki}/server.crt --key ${pki}/server.key`;
      const stored = await cluster.sh("cp-1", `etcdctl ${tls} get /registry/secrets/default/at-rest`);
      expect(stored).toContain("k8s:enc:secretbox:v1");
      expect(stored).not.toContain("plain-words");
    });

    it("shows drift made by hand as diffs, and repairs it", async () => {
      await cluster.sh("w-1", "echo '# by hand' >>/etc/hawser/balancer/haproxy.cfg; systemctl stop hawser-agent");
      await cluster.kubectl(["-n", "kube-system", "patch", "pdb", "coredns", "-p", '{"spec":{"maxUnavailable":2}}']);
      const plan = await cluster.hawser(["plan", "--exit-code"]);
      expect(plan.exitCode, plan.all).toBe(3);
      expect(plan.stdout).toMatch(/-\s*# by hand/);
      expect(plan.stdout).toMatch(/-\s+maxUnavailable: 2\n\s*\+\s+maxUnavailable: 1/);
      expect(plan.stdout).toContain("hawser-agent");
      await cluster.up();
      const after = await cluster.hawser(["plan", "--exit-code"]);
      expect(after.exitCode, after.all).toBe(0);
      await waitUntil("the balancer's old worker to end", () => cluster.sh("w-1", 'test "$(pgrep -c haproxy)" = 2'));
    });

    it.each([
      ["a truncated file", (file) => file.nodes.splice(2), "nodes that the file lacks: cp-3, w-1"],
      ["another port", (file) => Object.assign(file, { network: { port: 4790 } }), "network.port cannot change"],
      ["another name", (file) => Object.assign(file, { name: "other" }), "belongs to the cluster lab"],
      ["a downgrade", (file) => Object.assign(file.kubernetes, { version: "1.33.4" }), "cannot go down"],
    ])("refuses %s, even with --yes, and changes nothing", async (_, change, message) => {
      const before = await computeFingerprints(cluster, HOSTS);
      const result = await cluster.hawser(["up", "--yes"], { file: cluster.edit(change, "changed.yaml") });
      expect(result.stderr).toContain(message);
      expect(result.exitCode).toBe(1);
      expect(await computeFingerprints(cluster, HOSTS)).toEqual(before);
    });

    it("tells a second operator who holds the lock", async () => {
      let second = { exitCode: 0 as number | undefined, stderr: "" };
      const approve = async () => {
        second = await cluster.hawser(["up"]);
      };
      await up(await loadSpec(cluster.lab.clusterFile), { approve });
      expect(second.stderr).toMatch(new RegExp(`locked by \\S+@\\S+ \\(process ${process.pid}\\)`));
      expect(second.exitCode).toBe(1);
    });

    it("saves a backup that only its owner can read, and shows it in status", async () => {
      const path = `${cluster.lab.dir}/backup.tar`;
      const saved = await cluster.json(["backup", "-o", path]);
      expect((await execa("stat", ["-c", "%a", path])).stdout).toBe("600");
      expect((await execa("tar", ["-tf", path])).stdout.split("\n")).toEqual(
        expect.arrayContaining(["etcd.db", "pki/ca.key", "pki/encryption.yaml"]),
      );
      expect((await cluster.json(["status"])).newestSnapshot).toMatchObject({
        node: saved.node,
        takenAt: saved.takenAt,
      });
    });

    it("takes scheduled snapshots", async () => {
      const script =
        "systemctl is-active hawser-snapshot.timer; systemctl start hawser-snapshot; ls /var/backups/hawser";
      expect(await cluster.sh("cp-3", script)).toMatch(/^lab_\w+_[\dT.]+Z_scheduled\.tar$/m);
    });

    it("prints the applied spec, with which another operator finds nothing to change", async () => {
      const { stdout: input } = await cluster.hawser(["status", "--spec"]);
      const plan = await execa("node", [CLI, "plan", "--exit-code", "-f", "-"], { input, reject: false, all: true });
      expect(plan.exitCode, plan.all).toBe(0);
    });

    it("is an ordinary kubeadm cluster", async () => {
      expect(await cluster.sh("cp-2", "kubeadm certs check-expiration")).not.toContain("MISSING");
    });
  });
}
