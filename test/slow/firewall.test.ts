/** A cluster beside Debian's own firewalld and ufw, and the rollback timer at its real duration. */
import { execa } from "execa";
import { beforeAll, describe, expect, it } from "vitest";
import { withCache } from "../../src/lab/cache.ts";
import { bootstrapDebian, DEBIAN_SUITE } from "../../src/lab/debian.ts";
import { BUSYBOX_IMAGE, execOnHost, importImage, startHost, stopHost } from "../../src/lab/index.ts";
import { FIREWALL_ROLLBACK_SECONDS } from "../../src/protocol/rpc.ts";
import { CLI, useHosts, waitUntil } from "../lab/support/cluster.ts";
import { redirectSshPort } from "../lab/support/lockout.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../lab/support/pods.ts";
import { listReachablePorts } from "../lab/support/ports.ts";

const PACKAGES = ["firewalld", "ufw"];
const PORTS = [22, 2379, 9100, 9200, 10250];
const HASH_MANAGER_FILES = "find /etc/firewalld /etc/ufw -type f | sort | xargs sha256sum";

const cluster = useHosts({ controlPlanes: 1, workers: 2, extraHosts: ["outsider"] });
const listOpenPorts = (from: string, to: string) => listReachablePorts(cluster, from, to, PORTS);
const runOnBothHosts = <T>(work: (host: string) => Promise<T>) => Promise.all(["cp-1", "w-1"].map(work));

/** The hosts have no mirror, so they get the files of a system on which the packages are installed. */
async function installFirewalls(host: string) {
  const root = await withCache("firewalls", [DEBIAN_SUITE, PACKAGES], (directory) =>
    bootstrapDebian(directory, PACKAGES, ["--variant=minbase", "--dpkgopt=force-unsafe-io"]),
  );
  const tar = execa("tar", ["-cC", root, "usr", "etc/alternatives", "etc/firewalld", "etc/ufw", "etc/default/ufw"], {
    buffer: false,
  });
  await execOnHost(cluster.lab, host, ["tar", "-xC", "/", "--skip-old-files"], { input: tar.stdout });
  await cluster.sh(host, "systemd-sysusers; systemctl daemon-reload; systemctl reload dbus");
}

let before: string[] = [];
let newNode: unknown;
beforeAll(async () => {
  await installFirewalls("cp-1");
  await installFirewalls("w-1");
  await cluster.sh("cp-1", "systemctl enable --now firewalld; firewall-cmd --state");
  await cluster.sh("w-1", "ufw allow 22/tcp; ufw --force enable; systemctl enable ufw");
  before = await runOnBothHosts((host) => cluster.sh(host, HASH_MANAGER_FILES));
  const metrics = { protocol: "tcp", fromPort: 9100, cidrBlocks: [`${cluster.address("outsider")}/32`] };
  const nodeRule = { protocol: "tcp", fromPort: 9200, sourceSecurityGroupRoles: ["node"] };
  cluster.edit((file) => {
    newNode = file.nodes.pop();
    file.firewall = { additionalNodeIngressRules: [metrics, nodeRule] };
  });
});

describe("with firewalld on cp-1 and ufw on w-1", () => {
  async function expectPodConnectivity() {
    for (const [from, to] of ["cp-1 w-1", "w-1 cp-1"].map((pair) => pair.split(" ") as [string, string])) {
      const fetch = () => fetchFrom(cluster, "web", from, `http://${to}.web.svc.cluster.local`);
      expect(await waitUntil(`${from} to reach ${to}`, fetch)).toBe(to);
      expect(await cluster.sh("outsider", `curl -sm 3 http://${cluster.address(to)}:8099`)).toBe(to);
    }
  }

  it("starts with only SSH open", async () => {
    expect([await listOpenPorts("w-1", "cp-1"), await listOpenPorts("cp-1", "w-1")]).toEqual([[22], [22]]);
  });

  it("makes a cluster whose pods reach each other, and leaves both firewalls on", async () => {
    await cluster.up();
    await cluster.connect();
    await importImage(cluster.lab, BUSYBOX_IMAGE, ["cp-1", "w-1"]);
    const ports = [{ containerPort: WEB_PORT, hostPort: 8099 }];
    await runOnBothHosts((host) => startWebPod(cluster, "web", host, host, { ports }));
    await expectPodConnectivity();
    expect(await cluster.sh("cp-1", "firewall-cmd --state")).toBe("running");
    expect(await cluster.sh("w-1", "ufw status")).toContain("Status: active");
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });

  it("opens each port to its sources alone", async () => {
    expect(await runOnBothHosts((host) => listOpenPorts("outsider", host))).toEqual([
      [22, 9100],
      [22, 9100],
    ]);
    expect(await listOpenPorts("w-1", "cp-1")).toEqual([22, 9200, 10250]);
    expect(await listOpenPorts("cp-1", "w-1")).toEqual([22, 9200, 10250]);
  });

  it("admits a new node before it joins, and drops it once it is removed", async () => {
    const file = cluster.edit((file) => file.nodes.push(newNode), "larger.yaml");
    const expectOpen = (ports: number[]) =>
      waitUntil(
        "the ports",
        async () => expect(await runOnBothHosts((host) => listOpenPorts("w-2", host))).toEqual([ports, ports]),
        15,
      );
    await expectOpen([22]);
    await cluster.json(["firewall", "--apply"], { file });
    expect(await cluster.kube.get("/api/v1/nodes/w-2")).toBeUndefined();
    await expectOpen([22, 9200, 10250]);
    await cluster.json(["up", "--yes"], { file });
    await cluster.up("--remove", "w-2");
    await expectOpen([22]);
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });

  it("keeps hostPorts through a reload that empties iptables, as firewalld's did before RHEL 9.3", async () => {
    const flushScript =
      '#!/bin/sh\n[ "$1" != --reload ] || { iptables -t nat -F; iptables -t nat -X; touch /tmp/flushed; }\nexec /usr/bin/firewall-cmd "$@"\n';
    await execOnHost(cluster.lab, "cp-1", ["sh", "-c", "cd /usr/local/bin; cat >firewall-cmd; chmod +x firewall-cmd"], {
      input: flushScript,
    });
    const extraRule = { protocol: "tcp", fromPort: 9300, cidrBlocks: ["192.0.2.0/24"] };
    const file = cluster.edit((file) => file.firewall.additionalNodeIngressRules.push(extraRule), "more.yaml");
    await cluster.json(["firewall", "--apply"], { file });
    await cluster.sh("cp-1", "rm /tmp/flushed /usr/local/bin/firewall-cmd");
    await expectPodConnectivity();
    await cluster.json(["firewall", "--apply"]);
  });

  it("has the agent restore a table that was deleted", async () => {
    await cluster.sh("w-1", "nft delete table inet hawser-firewall");
    await waitUntil("the table", () => cluster.sh("w-1", "nft list table inet hawser-firewall"), 30);
    expect(await listOpenPorts("outsider", "w-1")).toEqual([22, 9100]);
  });

  it("rolls back a change automatically when the CLI is killed", async () => {
    const firewall = { mode: "strict" };
    const file = cluster.edit((file) => Object.assign(file, { firewall }), "strict.yaml");
    const env = await redirectSshPort(cluster, ["cp-1", "w-1"], 30);
    const readState = () =>
      runOnBothHosts((host) => cluster.sh(host, `nft -s list table inet hawser-firewall; ${HASH_MANAGER_FILES}`));
    const confirmed = await readState();
    const run = execa("node", [CLI, "firewall", "--apply", "-f", file], { env, reject: false });
    const hashManagerFiles = () => runOnBothHosts((host) => cluster.sh(host, HASH_MANAGER_FILES));
    await waitUntil("the pending ruleset", async () => {
      for (const [index, files] of (await hashManagerFiles()).entries()) expect(confirmed[index]).not.toContain(files);
    });
    run.kill("SIGKILL");
    await run;
    // ufw drops everything for a moment while it reloads.
    await waitUntil("the strict rules", async () => expect(await listOpenPorts("outsider", "w-1")).toEqual([22]), 10);
    await waitUntil(
      "the undo",
      async () => expect(await readState()).toEqual(confirmed),
      FIREWALL_ROLLBACK_SECONDS + 15,
    );
    await waitUntil("the reload", async () =>
      expect((await runOnBothHosts((host) => listOpenPorts("outsider", host))).flat()).toEqual([22, 9100, 22, 9100]),
    );
  });

  it("is the same after a reboot", async () => {
    await stopHost(cluster.lab, "w-1");
    await startHost(cluster.lab, "w-1");
    expect(await listOpenPorts("outsider", "w-1")).toEqual([22, 9100]);
    await expectPodConnectivity();
  });

  it("restores the files of both firewall managers at down", async () => {
    await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
    expect(await runOnBothHosts((host) => cluster.sh(host, HASH_MANAGER_FILES))).toEqual(before);
    expect([await listOpenPorts("w-1", "cp-1"), await listOpenPorts("cp-1", "w-1")]).toEqual([[22], [22]]);
  });
});
