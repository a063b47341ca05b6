/** Hosts with a kernel of their own, as User-mode Linux processes on a lab's network. */
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, afterEach, beforeAll } from "vitest";
import { ensureBaseFilesystem } from "../../../src/lab/base.ts";
import { PACKAGED_KUBERNETES } from "../../../src/lab/defaults.ts";
import { createDisk, generateKey, getDiskPath } from "../../../src/lab/disk.ts";
import { removeRuntime } from "../../../src/lab/down.ts";
import type { ExecOptions, Execution } from "../../../src/lab/exec.ts";
import { writeFiles } from "../../../src/lab/files.ts";
import { execInGateway, getHostByName, type Lab, type LabHost, packagesBundle } from "../../../src/lab/index.ts";
import { describeLab, getLabPaths, PREFIX } from "../../../src/lab/layout.ts";
import { BRIDGE, createNetwork, findFreeSubnet, listMachineRoutes } from "../../../src/lab/network.ts";
import { killProcess, removeTree } from "../../../src/lab/system.ts";
import { waitFor } from "../../../src/util/wait.ts";
import { prepareGateway } from "../../lab/support/gateway.ts";
import { ensureKernelImage, type KernelImage } from "./kernel-image.ts";
import { buildProject, PUBLISHER_HOSTS, startPublishers } from "./publishers.ts";

export interface GuestSettings {
  memoryGib: number;
  /** With `selinux` the kernel offers selinuxfs, and no policy is loaded. */
  securityModule: "apparmor" | "selinux" | "none";
  hasSwap?: boolean;
}

export interface GuestOptions extends GuestSettings {
  workers: number;
  packages?: string[];
  /** Directories of this machine to copy onto the disk, by their path there. */
  copies?: (guests: Guests) => Promise<Record<string, string>>;
}

/** Names the directory, beside the disk image, in which the kernel writes its process ID. */
const GUEST_ID = "guest";

// In a mount namespace of its own. The arguments after the image are pairs of a path in it and a directory to put there.
const MAKE_IMAGE = `
mount -t overlay overlay -o "ro,lowerdir=upper:$1" root
image=$2
shift 2
while [ $# -gt 0 ]; do mount --bind "$2" "root/$1"; shift 2; done
mkfs.ext4 -q -d root -E lazy_itable_init=1,lazy_journal_init=1 "$image" 40G
`;

/** The kubelet does not start without a clock speed, which this architecture does not report. */
export const ADD_CLOCK_SPEED = `grep -q MHz /proc/cpuinfo || {
  sed '/^processor/a cpu MHz\\t\\t: 2000.000' /proc/cpuinfo >/run/cpuinfo
  mount --bind /run/cpuinfo /proc/cpuinfo
}`;

/** Runs a shell command line as root on a guest. */
export function execOnGuest(lab: Lab, name: string, commandLine: string, options: ExecOptions = {}): Execution {
  const settings = [
    `IdentityFile=${lab.sshKey}`,
    `UserKnownHostsFile=${lab.knownHosts}`,
    "BatchMode=yes",
    "ConnectTimeout=10",
  ];
  const destination = `root@${getHostByName(lab, name).ipv4}`;
  const args = ["-F", "/dev/null", ...settings.flatMap((setting) => ["-o", setting]), destination, commandLine];
  return execa("ssh", args, { ...options, input: options.input ?? "" });
}

/** Returns the boot ID. */
export function waitForBoot(lab: Lab, name: string, previousBootId?: string): Promise<string> {
  return waitFor(`${name} to boot`, { timeoutSeconds: 300 }, async () => {
    const { stdout: bootId } = await execOnGuest(lab, name, "cat /proc/sys/kernel/random/boot_id");
    if (bootId === previousBootId) throw new Error("the boot ID has not changed");
    return bootId;
  });
}

export class Guests {
  lab!: Lab;
  /** A build of Hawser whose default versions are the ones that the mock publishers serve. */
  project!: string;

  /** Runs a shell script as root on a guest. */
  async sh(name: string, script: string) {
    return (await execOnGuest(this.lab, name, "sh -e", { input: script })).stdout;
  }

  async reboot(name: string) {
    const bootId = await waitForBoot(this.lab, name);
    await this.sh(name, "systemd-run --on-active=1 --timer-property=AccuracySec=1s systemctl reboot");
    await waitForBoot(this.lab, name, bootId);
  }
}

/** `BUNDLE` names a bundle to serve instead of the lab's substitutes. */
export function useGuests(options: GuestOptions): Guests {
  const guests = new Guests();
  beforeAll(async () => {
    const [kernel, base, bundle] = await Promise.all([
      ensureKernelImage(),
      ensureBaseFilesystem(() => {}, options.packages),
      process.env.BUNDLE ?? packagesBundle(PACKAGED_KUBERNETES),
    ]);
    const topology = {
      controlPlanes: 1,
      workers: options.workers,
      extraHosts: [],
      kubernetes: "",
      source: "bundle",
    } as const;
    const paths = getLabPaths(await mkdtemp(join(tmpdir(), "hawser-kernel-")));
    const lab = describeLab(paths, {
      hawserLab: 1,
      ...topology,
      base,
      bundle,
      subnet: findFreeSubnet(await listMachineRoutes()),
    });
    guests.lab = lab;
    guests.project = join(lab.dir, "project");
    await mkdir(lab.disks);
    const [operatorKey] = await Promise.all([generateKey(lab.sshKey), createNetwork(lab)]);
    const gateway = await prepareGateway(lab, PUBLISHER_HOSTS);
    await buildProject(guests.project, await startPublishers(gateway));
    const knownHosts = await Promise.all(lab.hosts.map((host) => createDisk(lab, host, operatorKey)));
    await writeFile(lab.knownHosts, knownHosts.join(""));
    const copies = (await options.copies?.(guests)) ?? {};
    for (const host of lab.hosts) {
      await trustPublishers(lab, host, gateway.tls.ca);
      await createGuest(lab, host, kernel, options, copies);
    }
    await Promise.all(lab.hosts.map(({ name }) => waitForBoot(lab, name)));
  });
  afterEach(async ({ task }) => {
    if (task.result?.state !== "fail") return;
    for (const host of guests.lab.hosts) {
      const journal = guests.sh(
        host.name,
        "journalctl --priority warning -n 15; journalctl -u kubelet -n 15 | cut -c1-300",
      );
      console.error(await journal.catch(() => readFile(join(getDiskPath(guests.lab, host), "console.log"), "utf8")));
    }
  });
  afterAll(async () => {
    if (!guests.lab) return;
    // The guests run in the gateway's namespace, and end with it.
    await removeRuntime(guests.lab);
    await removeTree(guests.lab.dir);
  });
  return guests;
}

/** Guests with SELinux and two CPUs have hung on disk I/O, and kubeadm requires two CPUs of a control plane. */
function selectSecurityModule({ role }: LabHost, { securityModule }: GuestSettings): string {
  return securityModule === "selinux" && role !== "worker" ? "none" : securityModule;
}

async function trustPublishers(lab: Lab, host: LabHost, ca: string): Promise<void> {
  const upper = join(getDiskPath(lab, host), "upper");
  const trusted = "etc/ssl/certs/ca-certificates.crt";
  await writeFiles(upper, {
    "etc/hosts": `${await readFile(join(upper, "etc/hosts"), "utf8")}${lab.gateway.ipv4} ${PUBLISHER_HOSTS.join(" ")}\n`,
    [trusted]: (await readFile(join(lab.base, trusted), "utf8")) + ca,
  });
}

/** Boots a guest from the files that `createDisk` made for `host`. It does not wait for sshd. */
export async function createGuest(
  lab: Lab,
  host: LabHost,
  kernel: KernelImage,
  settings: GuestSettings,
  copies: Record<string, string> = {},
): Promise<void> {
  await writeGuestFiles(lab, host, settings);
  await makeImage(lab, host, kernel, copies);
  await createGuestLink(lab, host);
  await bootGuest(lab, host, kernel, settings);
}

async function writeGuestFiles(lab: Lab, host: LabHost, options: GuestSettings): Promise<void> {
  const upper = join(getDiskPath(lab, host), "upper");
  const setup = [
    "ip link set vec0 up",
    `ip address add ${host.ipv4}/${PREFIX.ipv4} dev vec0`,
    `ip route add default via ${lab.gateway.ipv4}`,
    ADD_CLOCK_SPEED,
    ...(selectSecurityModule(host, options) === "selinux"
      ? ["mountpoint -q /sys/fs/selinux || mount -t selinuxfs selinuxfs /sys/fs/selinux"]
      : []),
    ...(options.hasSwap
      ? ["[ -e /swap ] || { fallocate -l 64M /swap; chmod 600 /swap; mkswap /swap; }", "swapon /swap"]
      : []),
  ];
  await writeFiles(upper, {
    "etc/guest-setup.sh": setup.join("\n"),
    "etc/systemd/system/guest-setup.service":
      "[Unit]\nDefaultDependencies=no\nAfter=local-fs.target\nBefore=sysinit.target\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -e /etc/guest-setup.sh\n",
    "etc/systemd/system/sysinit.target.d/guest.conf": "[Unit]\nWants=guest-setup.service\n",
  });
  // The container lab masks this unit, and a guest may load modules.
  const unit = "systemd-modules-load.service";
  await rm(join(upper, "etc/systemd/system", unit), { force: true });
  await symlink(`/usr/lib/systemd/system/${unit}`, join(upper, "etc/systemd/system", unit));
}

async function makeImage(lab: Lab, host: LabHost, kernel: KernelImage, copies: Record<string, string>): Promise<void> {
  const cwd = getDiskPath(lab, host);
  const binds = Object.entries({ ...copies, "usr/lib/modules": join(kernel.modulesRoot, "lib/modules") });
  for (const [path] of binds) await mkdir(join(cwd, "upper", path), { recursive: true });
  await execa("unshare", ["--mount", "sh", "-ec", MAKE_IMAGE, "make-image", lab.base, "disk.img", ...binds.flat()], {
    cwd,
  });
}

const getGuestLink = (host: LabHost): string => `${host.name}.guest`;

async function createGuestLink(lab: Lab, host: LabHost): Promise<void> {
  const guestLink = getGuestLink(host);
  const links = [
    `link add ${host.name} type veth peer name ${guestLink}`,
    `link set ${host.name} master ${BRIDGE} up`,
    `link set ${guestLink} promisc on arp off addrgenmode none up`,
  ];
  await execInGateway(lab, ["ip", "-batch", "-"], { input: `${links.join("\n")}\n` });
  // The guest reads raw frames from this link, which the gateway must not also route.
  await execInGateway(lab, ["sysctl", "--write", `net/ipv4/conf/${guestLink}/forwarding=0`]);
}

/** Kills a guest's kernel, so that no process shuts down and no cache is flushed. */
export async function killGuest(lab: Lab, host: LabHost): Promise<void> {
  const pid = Number(await readFile(join(getDiskPath(lab, host), GUEST_ID, "pid"), "utf8"));
  killProcess(-pid);
  await waitFor(`${host.name} to end`, { timeoutSeconds: 30 }, async () => {
    if (existsSync(`/proc/${pid}`)) throw new Error(`process ${pid} exists`);
  });
}

export async function bootGuest(lab: Lab, host: LabHost, kernel: KernelImage, options: GuestSettings): Promise<void> {
  const disk = getDiskPath(lab, host);
  const securityModule = selectSecurityModule(host, options);
  const parameters = [
    ...[
      `mem=${options.memoryGib}G`,
      "seccomp=on",
      `ncpus=${securityModule === "selinux" ? 1 : 2}`,
      `uml_dir=${disk}`,
      `umid=${GUEST_ID}`,
      `lsm=${securityModule}`,
    ],
    ...[`ubd0=${disk}/disk.img`, "root=/dev/ubda", "rw", "con=null", "con0=null,fd:1"],
    `vec0:transport=raw,ifname=${getGuestLink(host)},depth=128,gro=1,mac=${host.mac}`,
    // With io_uring, Node.js crashes this kernel.
    "sysctl.kernel.io_uring_disabled=2",
  ];
  // A guest's memory is a file in TMPDIR.
  const script = 'log=$1; shift; TMPDIR=/dev/shm setsid --fork "$@" </dev/null >"$log" 2>&1';
  await execInGateway(lab, ["sh", "-c", script, "boot", `${disk}/console.log`, kernel.executable, ...parameters]);
}
