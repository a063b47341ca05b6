import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { removeRuntime } from "../../src/lab/down.ts";
import { execInGateway, execOnHost, getHostByName, type Lab, labDown, labUp, openLab } from "../../src/lab/index.ts";
import { locateLab } from "../../src/lab/record.ts";
import { loadSpec } from "../../src/operations/load-spec.ts";
import { waitFor } from "../../src/util/wait.ts";

const UP = ["--hosts-only", "--source", "packages"];
const KUBELET_SYSCTLS = ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"];

let directory: string;
let dir: string;
let lab: Lab;

const runLabCommand = (command: string, ...args: string[]) =>
  execa("node", ["dist/cli.js", "lab", command, "--dir", dir, ...args], { reject: false, stdin: "ignore" });
const runLabUp = (...args: string[]) => runLabCommand("up", ...UP, ...args);
const runShell = (host: string, script: string) => execOnHost(lab, host, ["sh", "-ec", script], { reject: false });

function runSsh(user: string, address: string, command: string) {
  const options = [
    "-F",
    "none",
    "-i",
    lab.sshKey,
    "-o",
    `UserKnownHostsFile="${lab.knownHosts}"`,
    "-o",
    "BatchMode=yes",
  ];
  return execa("ssh", [...options, `${user}@${address}`, command]);
}

/** Whatever of the lab in `dir` is in this machine's kernel or under /run. A zombie is for init to reap. */
async function listResidue() {
  const { id } = locateLab(dir);
  const script = `ip -o link; ip route show table all; cat /proc/self/mountinfo
    find /sys/fs/cgroup /run/hawser-lab -name 'hawser-*'; ps -eww -o stat,cgroup | grep -v ^Z`;
  const { stdout } = await execa("sh", ["-c", script], { reject: false });
  return stdout.split("\n").filter((line) => line.includes(id) || line.includes(directory));
}

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), "hawser-lab-"));
  dir = join(directory, "my lab, one");
});

afterAll(async () => {
  await labDown(dir);
  await rm(directory, { recursive: true });
});

describe("a running lab", () => {
  beforeAll(async () => {
    lab = await labUp({ dir, workers: 1, extraHosts: ["spare"], source: "packages" });
  });

  test("has unprovisioned, distinct hosts that an ordinary cluster.yaml reaches", async () => {
    const spec = await loadSpec(lab.clusterFile);
    expect(spec.nodes.map(({ name, roles }) => [name, roles])).toEqual([
      ["cp-1", ["control-plane"]],
      ["w-1", ["worker"]],
    ]);
    const identities = await Promise.all(
      lab.hosts.map((host) => runSsh("root", host.ipv4, "hostname; cat /etc/machine-id /sys/class/net/eth0/address")),
    );
    expect(new Set(identities.flatMap(({ stdout }) => stdout.split("\n"))).size).toBe(9);
    expect((await runSsh("ops", getHostByName(lab, "spare").ipv6, "sudo -n id -u")).stdout).toBe("0");
    const state = await runShell("cp-1", "systemctl is-system-running --wait; which containerd runc node kubeadm");
    expect(state.stdout).toBe("running");
  });

  test("lets hosts reach each other, and refuses any other destination at the gateway", async () => {
    const { ipv4, ipv6 } = getHostByName(lab, "w-1");
    expect((await runShell("cp-1", `ping -c1 ${ipv4}; ping -c1 ${ipv6}`)).exitCode).toBe(0);
    const routes = await execInGateway(lab, ["ip", "route", "show", "table", "all"]);
    expect(routes.stdout).not.toContain("default");
    const stray = await runShell("cp-1", "ping -c1 -W2 198.51.100.1");
    expect(stray.stdout).toContain(`From ${lab.gateway.ipv4} icmp_seq=1 Destination Net Unreachable`);
  });

  // Each attempt would be harmless if the guard were missing: it writes the present value or names no real file.
  test.each([
    "/proc/sys/vm/swappiness",
    "/proc/sys/kernel/pid_max",
    "/proc/sys/fs/inotify/max_user_watches",
    "/proc/sys/net/netfilter/nf_conntrack_max",
    "/sys/module/nf_conntrack/parameters/hashsize",
  ])("keeps hosts from writing %s", async (path) => {
    const { stderr } = await runShell("w-1", `value=$(cat ${path}); echo $value >${path}`);
    expect(stderr).toMatch(/cannot create .*: (Read-only file system|Permission denied)/);
  });

  test("keeps hosts from swap, the clock and modules", async () => {
    expect((await runShell("w-1", "swapoff /none")).stderr).toContain("Not superuser");
    const capabilities = (await runShell("w-1", "setpriv --dump | grep 'bounding set'")).stdout;
    expect(capabilities).toContain("net_admin");
    expect(capabilities).not.toMatch(/sys_time|sys_module|sys_boot|sys_rawio/);
  });

  test.each(KUBELET_SYSCTLS)("gives each host a %s of its own", async (key) => {
    const path = `/proc/sys/${key}`;
    const before = await readFile(path, "utf8");
    expect((await runShell("w-1", `stat -f -c %T ${path}`)).stdout).toBe("tmpfs");
    expect((await runShell("w-1", `echo 77 >${path}; cat ${path}`)).stdout).toBe("77");
    expect(await readFile(path, "utf8")).toBe(before);
  });

  test("reboots a host as a real one does", async () => {
    const identity = "cat /etc/machine-id /sys/class/net/eth0/address /etc/kept /var/kept";
    const bootId = "cat /proc/sys/kernel/random/boot_id";
    const changes = `echo 1 | tee /etc/kept /var/kept /run/lost; ip link add lost type bridge; nft add table lost
      systemd-run --unit lost sleep 999; echo net.ipv4.ip_default_ttl=77 >/etc/sysctl.d/kept.conf`;
    expect((await runShell("w-1", changes)).exitCode).toBe(0);
    const before = await Promise.all([runShell("w-1", identity), runShell("w-1", bootId)]);
    const { ipv4 } = getHostByName(lab, "w-1");

    expect((await runLabCommand("stop", "w-1")).exitCode).toBe(0);
    expect((await runShell("cp-1", `ping -c1 -W0.2 ${ipv4}`)).exitCode).toBe(1);
    expect((await runLabCommand("exec", "w-1", "--", "true")).stderr).toContain("w-1 is off.");
    expect((await runLabCommand("start", "w-1")).exitCode).toBe(0);

    expect((await runSsh("root", ipv4, identity)).stdout).toBe(before[0].stdout);
    expect((await runShell("w-1", bootId)).stdout).not.toBe(before[1].stdout);
    const remaining = await runShell(
      "w-1",
      "ls /run; ip link; nft list tables; systemctl list-units; sysctl net.ipv4.ip_default_ttl",
    );
    expect(remaining.stdout).not.toContain("lost");
    expect(remaining.stdout).toContain("net.ipv4.ip_default_ttl = 77");
  });

  test("passes on a command's output and exit code", async () => {
    const result = await runLabCommand("exec", "cp-1", "--", "sh", "-c", "hostname; exit 7");
    expect(result).toMatchObject({ stdout: "cp-1", exitCode: 7 });
    expect(await runLabCommand("exec", "w-9", "--", "true")).toMatchObject({
      exitCode: 2,
      stderr: "The lab has no host w-9.\n  Its hosts are cp-1, w-1, spare.",
    });
  });

  test("resumes with its disks after this machine restarts, but not with another topology", async () => {
    await removeRuntime(lab);
    expect(await runLabUp("--workers", "2")).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("other hosts"),
    });
    await rm(lab.clusterFile);
    expect((await runLabUp()).exitCode).toBe(0);
    expect(existsSync(lab.clusterFile)).toBe(true);
    expect((await runShell("w-1", "cat /etc/kept")).stdout).toBe("1");
  });

  test("is removed completely, and leaves the user's files", async () => {
    await writeFile(join(dir, "notes.txt"), "mine");
    const server = execInGateway(lab, ["sleep", "999"], { reject: false });
    expect(await listResidue()).not.toEqual([]);
    expect((await runLabCommand("down")).exitCode).toBe(0);
    expect((await server).signal).toBe("SIGKILL");
    expect(await listResidue()).toEqual([]);
    expect(await readdir(dir)).toEqual(["notes.txt"]);
    await rm(dir, { recursive: true });
  });
});

test("two runs of lab up make one lab, and lab down removes it after its directory was deleted", async () => {
  const results = await Promise.all([runLabUp("--workers", "0"), runLabUp("--workers", "0")]);
  expect(results.map(({ stderr }) => stderr).sort()).toEqual(["Booting cp-1", `Using the lab in ${dir}`]);
  expect((await openLab(dir)).hosts).toHaveLength(1);
  await rm(dir, { recursive: true });
  expect((await runLabCommand("down")).stderr).toBe("The lab is gone.");
  expect(await listResidue()).toEqual([]);
});

test.each(["gateway", "runc/w-1"])(
  "lab down cleans up after lab up was killed once it had made %s",
  async (createdPath) => {
    const up = execa("node", ["dist/cli.js", "lab", "up", ...UP, "--dir", dir], { detached: true, reject: false });
    await waitFor(createdPath, { timeoutSeconds: 60 }, async () =>
      expect(existsSync(join(locateLab(dir).runtime, createdPath))).toBe(true),
    );
    process.kill(-(up.pid ?? expect.fail("lab up did not start")), "SIGKILL");
    expect((await up).signal).toBe("SIGKILL");
    expect((await runLabCommand("down")).exitCode).toBe(0);
    expect(await listResidue()).toEqual([]);
    expect(existsSync(dir)).toBe(false);
  },
);

test("neither lab up nor lab down touches a cluster.yaml that is not a lab's", async () => {
  await mkdir(dir);
  await writeFile(join(dir, "cluster.yaml"), "name: prod");
  expect(await runLabUp()).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("the lab would overwrite it"),
  });
  expect((await runLabCommand("down")).stderr).toContain("There is no lab");
  expect(await readFile(join(dir, "cluster.yaml"), "utf8")).toBe("name: prod");
});
