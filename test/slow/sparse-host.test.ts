/** A host that has less than the lab's usual ones. The tests run in order. */
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { startArtifactServers } from "../lab/support/artifact-servers.ts";
import { useHosts } from "../lab/support/cluster.ts";

describe("a host without curl and conntrack, behind systemd-resolved's stub", () => {
  const cluster = useHosts({ workers: 0 });
  const hawser = (...args: string[]) =>
    cluster.hawser(args, {
      env: { XDG_CACHE_HOME: join(cluster.lab.disks, "cache"), HTTPS_PROXY: "", https_proxy: "" },
    });

  beforeAll(async () => {
    cluster.edit((file) => file.nodes[0].roles.push("worker"));
    const { direct } = await startArtifactServers(cluster.lab);
    cluster.edit((file) => Object.assign(file, { artifacts: direct.artifacts, versions: direct.versions }));
    await cluster.sh(
      "cp-1",
      `mkdir -p /srv/package/DEBIAN /srv/package/usr/sbin /run/systemd/resolve; cd /srv
      cp /usr/sbin/conntrack package/usr/sbin
      printf 'Package: conntrack\\nVersion: 1\\nArchitecture: all\\nMaintainer: test\\nDescription: test\\n' >package/DEBIAN/control
      dpkg-deb --build package conntrack.deb
      dpkg --purge conntrack curl
      rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*
      cp /etc/resolv.conf /run/systemd/resolve; echo 'nameserver 127.0.0.53' >/etc/resolv.conf`,
    );
  });

  test("is told which package it cannot get, and is left without a record", async () => {
    const { exitCode, all } = await hawser("up", "--stage-only");
    expect(all).toMatch(/^cp-1: .*could not install conntrack.*Install them from the distribution/ms);
    expect(exitCode).toBe(1);
    expect(await cluster.sh("cp-1", "ls -A /opt; find /var/lib -name hawser")).toBe("");
  });

  test("is staged once its package manager has it, and its kubelet is to use the real resolvers", async () => {
    await cluster.sh(
      "cp-1",
      `cd /srv; cp package/DEBIAN/control Packages
      printf 'Filename: ./conntrack.deb\\nSize: %s\\nSHA256: %.64s\\n' $(stat -c %s conntrack.deb) "$(sha256sum conntrack.deb)" >>Packages
      echo 'deb [trusted=yes] file:/srv ./' >/etc/apt/sources.list`,
    );
    const { exitCode, all } = await hawser("up", "--stage-only");
    expect(exitCode, all).toBe(0);
    expect(await cluster.sh("cp-1", "command -v conntrack; systemctl is-active containerd")).toBe(
      "/usr/sbin/conntrack\nactive",
    );
    expect((await hawser("plan", "--full")).stdout).toContain("+resolvConf: /run/systemd/resolve/resolv.conf");
  });

  test("has its data saved by down, though its first up never finished, and keeps none of the kubelet's slices", async () => {
    cluster.edit((file) => {
      file.upgrade = { timeoutSeconds: 30 };
      file.overrides.kubeadm.clusterConfiguration = {
        scheduler: { extraArgs: [{ name: "no-such-flag", value: "1" }] },
      };
    });
    expect((await hawser("up", "--yes")).all).toContain("unknown flag: --no-such-flag");
    // The lab's kubelet makes slices only on cgroup v2.
    await cluster.sh("cp-1", "systemctl start kubepods-burstable.slice");
    const { exitCode, all } = await hawser("down", "lab", "--yes");
    expect(exitCode, all).toBe(0);
    expect(await cluster.sh("cp-1", "ls /var/backups/hawser")).toContain("_before-down.tar");
    expect(await cluster.sh("cp-1", "systemctl list-units --state=active --no-legend 'kubepods*'")).toBe("");
  });
});
