import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** In the kernel's order, so that a capability's index is its bit. */
const CAPABILITIES = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
  NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE
  SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL
  SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF`.split(/\s+/);

/** These act on the kernel or the hardware as a whole. */
const DROPPED_CAPABILITIES =
  /^(SYS_(MODULE|RAWIO|PACCT|BOOT|TIME|TTY_CONFIG)|AUDIT_(CONTROL|READ)|MAC_.*|SYSLOG|WAKE_ALARM)$/;

/** Kernel-wide settings that the kubelet requires. Each host has a plain file mounted over them. */
const EMULATED_SYSCTLS = [
  ...["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"],
  ...["kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"],
];

// runc refuses to mount inside /proc, so the host does it before systemd. Only net.* belongs to the host alone.
const BOOT_SCRIPT = `
mkdir /run/lab
mount --bind -o ro /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
pretend() { cat >"/run/lab/\${1##*/}"; mount --bind "/run/lab/\${1##*/}" "$1"; }
for key in ${EMULATED_SYSCTLS.join(" ")}; do pretend "/proc/sys/$key" <"/proc/sys/$key"; done
pretend /proc/sys/kernel/random/boot_id </proc/sys/kernel/random/uuid
echo "Filename Type Size Used Priority" | pretend /proc/swaps
# A host may load no profile into this machine's kernel.
apparmor=/sys/module/apparmor/parameters/enabled
[ ! -e $apparmor ] || echo N | pretend $apparmor
mount --make-rshared /
exec /sbin/init "$@"
`;

export function hasCgroupV2(): boolean {
  return existsSync("/sys/fs/cgroup/cgroup.controllers");
}

function listGrantedCapabilities(): string[] {
  const boundingSet = BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1]}`);
  const granted = CAPABILITIES.filter(
    (name, bit) => (boundingSet >> BigInt(bit)) & 1n && !DROPPED_CAPABILITIES.test(name),
  );
  return granted.map((name) => `CAP_${name}`);
}

/** The OCI runtime configuration of a host whose files are in `disk`. */
export function buildContainerConfig(hostname: string, disk: string, cgroup: string): object {
  const capabilities = listGrantedCapabilities();
  const legacyCgroups = ["systemd.unified_cgroup_hierarchy=0", "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"];
  const buildMount = (destination: string, type: string, ...options: string[]): object => ({
    destination,
    type,
    source: type,
    options,
  });
  return {
    ociVersion: "1.0.2",
    hostname,
    root: { path: "root" },
    process: {
      user: { uid: 0, gid: 0 },
      cwd: "/",
      args: ["/bin/sh", "-ec", BOOT_SCRIPT, "boot", ...(hasCgroupV2() ? [] : legacyCgroups)],
      env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=hawser-lab"],
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      buildMount("/proc", "proc", "nosuid", "noexec", "nodev"),
      buildMount("/sys", "sysfs", "nosuid", "noexec", "nodev", "ro"),
      buildMount("/sys/fs/cgroup", "cgroup", "nosuid", "noexec", "nodev", "rw"),
      buildMount("/dev", "tmpfs", "nosuid", "mode=755"),
      buildMount("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
      buildMount("/dev/shm", "tmpfs", "nosuid", "nodev", "mode=1777"),
      buildMount("/run", "tmpfs", "nosuid", "nodev", "mode=755"),
      // containerd cannot stack its overlays on the overlay that is the root.
      { destination: "/var", type: "bind", source: join(disk, "var"), options: ["bind"] },
    ],
    linux: {
      namespaces: ["pid", "ipc", "uts", "mount", "cgroup", "network"].map((type) => ({ type })),
      // A relative path keeps the host under the caller's cgroup and its limits.
      cgroupsPath: cgroup,
      resources: { devices: [{ allow: true, access: "rwm" }] },
      devices: [
        { path: "/dev/net/tun", type: "c", major: 10, minor: 200, fileMode: 0o666 },
        // The kubelet requires /dev/kmsg. This is the null device, which keeps hosts out of this machine's kernel log.
        { path: "/dev/kmsg", type: "c", major: 1, minor: 3, fileMode: 0o644 },
      ],
      readonlyPaths: ["/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"],
      seccomp: {
        defaultAction: "SCMP_ACT_ALLOW",
        syscalls: [{ names: ["swapon", "swapoff"], action: "SCMP_ACT_ERRNO" }],
      },
    },
  };
}
