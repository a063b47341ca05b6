/** The default install, with cgroup v2 and the systemd driver, from the publishers' URLs, and with no override. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { PROBE_IMAGE } from "../../src/artifacts/catalog.ts";
import { waitFor } from "../../src/util/wait.ts";
import { type GuestOptions, useGuests } from "./support/guests.ts";

const CASES: { title: string; host: Partial<GuestOptions>; settings: string[]; link: string }[] = [
  { title: "vxlan, from three lines", host: { securityModule: "selinux" }, settings: [], link: "vxlan" },
  {
    title: "kernel WireGuard, with AppArmor and swap",
    host: { securityModule: "apparmor", packages: ["apparmor"], hasSwap: true },
    settings: ["network: { backend: wireguard, kubeProxy: nftables }"],
    link: "wireguard",
  },
];

describe.each(CASES)("$title", ({ host, settings, link }) => {
  const guests = useGuests({ workers: 1, memoryGib: 3, securityModule: "selinux", ...host });

  async function runHawser(...args: string[]) {
    const { lab, project } = guests;
    const command = [join(project, "dist/cli.js"), ...args, "--json", "-f", lab.clusterFile];
    const env = { XDG_CACHE_HOME: join(lab.dir, "cache") };
    const result = await execa("node", command, { env, stdin: "ignore", reject: false, all: true });
    expect(result.exitCode, result.all).toBe(0);
    return JSON.parse(result.stdout);
  }
  const runKubectl = (args: string) => guests.sh("cp-1", `kubectl --kubeconfig /etc/hawser/kubeconfig ${args}`);
  const fetchByServiceName = () =>
    waitFor("the Service", { timeoutSeconds: 600 }, () =>
      runKubectl("exec client -- timeout 20 wget -qO- http://server"),
    );

  it("starts from hosts as users have them", async () => {
    expect(await guests.sh("w-1", "stat -fc %T /sys/fs/cgroup")).toBe("cgroup2fs");
    const hasSelinuxfs = await guests.sh("w-1", "test -e /sys/fs/selinux/enforce && echo yes || echo no");
    expect(hasSelinuxfs).toBe(host.securityModule === "selinux" ? "yes" : "no");
    expect(await guests.sh("w-1", "swapon --show=NAME --noheadings")).toBe(host.hasSwap ? "/swap" : "");
  });

  it("creates the cluster", async () => {
    const { lab } = guests;
    const [controlPlane, worker] = lab.hosts.map(({ name, ipv4 }) => `name: ${name}, address: ${ipv4}`);
    const lines = [
      "name: prod",
      `ssh: { user: ops, key: ${lab.sshKey}, knownHosts: ${lab.knownHosts} }`,
      `nodes: [{ ${controlPlane}, roles: control-plane }, { ${worker} }]`,
      // No package provides its image.
      "metricsServer: { enabled: false }",
    ];
    await writeFile(lab.clusterFile, [...lines, ...settings].join("\n"));
    await runHawser("up");
    expect(await guests.sh("w-1", "systemctl is-active kubepods.slice")).toBe("active");
    expect(await guests.sh("w-1", `ip -oneline link show type ${link}`)).toContain("hawser");
    expect(await guests.sh("w-1", "swapon --show")).toBe("");
    expect(await guests.sh("w-1", "crictl pods")).toMatch(/kube-proxy|^placeholder$/);
    expect((await runHawser("plan")).changes).toEqual([]);
  });

  it("lets a pod fetch from a pod on another node, by Service name", async () => {
    const startPod = (name: string, nodeName: string, script: string) =>
      runKubectl(
        `run ${name} --image ${PROBE_IMAGE} --overrides '${JSON.stringify({ spec: { nodeName } })}' -- sh -c '${script}'`,
      );
    await startPod("server", "w-1", "echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp & trap exit TERM; wait");
    await startPod("client", "cp-1", "sleep infinity & trap exit TERM; wait");
    await runKubectl("expose pod server --port 80 --target-port 8080");
    expect(await fetchByServiceName()).toBe("hello");
    if (host.securityModule === "apparmor")
      expect(await runKubectl("exec server -- cat /proc/1/attr/current")).toContain(
        "cri-containerd.apparmor.d (enforce)",
      );
  });

  it("passes check", async () => {
    expect((await runHawser("check", "--timeout", "8")).findings).toEqual([]);
  });

  it("serves again after a reboot of every host", async () => {
    await Promise.all(["cp-1", "w-1"].map((name) => guests.reboot(name)));
    expect(await fetchByServiceName()).toBe("hello");
    expect(await guests.sh("w-1", "swapon --show")).toBe("");
  });

  it("leaves nothing after down", async () => {
    await runHawser("down", "prod", "--yes");
    const script = `ls -d /etc/kubernetes /etc/hawser /etc/crictl.yaml /var/lib/kubelet /var/lib/etcd /opt/* /usr/local/bin/* 2>/dev/null || true
      find /sys/fs/cgroup -name 'kubepods*'
      ip -oneline link | grep -E 'hawser|veth' || true
      nft list tables
      pgrep -l 'containerd|kube|etcd' || true`;
    for (const name of ["cp-1", "w-1"]) expect(await guests.sh(name, script)).toBe("");
  });
});
