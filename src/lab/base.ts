import { readdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { withCache } from "./cache.ts";
import { bootstrapDebian, DEBIAN_SUITE } from "./debian.ts";
import { writeFiles } from "./files.ts";
import { type Report, runCommand } from "./system.ts";

/** Has the same key as root, and sudo without a password. */
export const SUDO_USER = "ops";

const RECIPE = {
  suite: DEBIAN_SUITE,
  // An ordinary server. Whatever Kubernetes needs beyond that is for `up` to install.
  packages: [
    ...["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "curl", "ca-certificates", "kmod", "procps"],
    ...["util-linux", "iproute2", "nftables", "iptables", "conntrack", "ethtool", "tcpdump", "iputils-ping"],
    ...["wireguard-tools", "wireguard-go", "netbase", "keepalived", "ipset"],
  ],
  options: [
    "--variant=minbase",
    "--dpkgopt=force-unsafe-io",
    ...["doc", "man", "locale", "info"].map((directory) => `--dpkgopt=path-exclude=/usr/share/${directory}/*/*`),
  ],
  maskedUnits: [
    // These would reach the kernel that the hosts share with this machine.
    ...["systemd-udevd.service", "systemd-modules-load.service", "systemd-binfmt.service", "modprobe@.service"],
    ...["proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount", "systemd-journald-audit.socket"],
    ...["sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "dev-hugepages.mount"],
    ...["sys-fs-fuse-connections.mount", "systemd-pstore.service", "systemd-random-seed.service", "fstrim.timer"],
    // These only slow the boot.
    ...["getty.target", "console-getty.service", "systemd-logind.service", "systemd-firstboot.service"],
    ...["apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "systemd-tmpfiles-clean.timer"],
    ...["ldconfig.service", "systemd-journal-catalog-update.service", "systemd-sysusers.service"],
    ...["systemd-update-done.service", "sshd-keygen.service", "systemd-remount-fs.service"],
  ],
  files: {
    // Without the penalties, a test of a refused key does not lock out the next test.
    "etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/ssh_host_ed25519_key\nPerSourcePenalties no\n",
    // A response from sshd then means that the host has booted.
    "etc/systemd/system/ssh.service.d/lab.conf": "[Unit]\nAfter=systemd-user-sessions.service dbus.service\n",
    "etc/systemd/journald.conf.d/lab.conf": "[Journal]\nReadKMsg=no\nAudit=\n",
    "etc/sudoers.d/lab": `${SUDO_USER} ALL=(ALL) NOPASSWD: ALL\n`,
  },
};

/** The root filesystem that every host starts from. */
export function ensureBaseFilesystem(report: Report, extraPackages: readonly string[] = []): Promise<string> {
  const packages = [...RECIPE.packages, ...extraPackages];
  return withCache("base", { ...RECIPE, packages }, async (root) => {
    report(`Building the hosts' Debian ${RECIPE.suite} system (only the first time)`);
    await bootstrapDebian(root, packages, RECIPE.options);
    await runCommand("chroot", [
      root,
      "/usr/sbin/useradd",
      "--create-home",
      "--shell=/bin/bash",
      "--password=*",
      SUDO_USER,
    ]);
    await writeFiles(root, RECIPE.files);
    for (const unit of RECIPE.maskedUnits) await symlink("/dev/null", join(root, "etc/systemd/system", unit));

    const hostKeys = (await readdir(join(root, "etc/ssh"))).filter((name) => name.startsWith("ssh_host_"));
    const identity = [...hostKeys.map((name) => `etc/ssh/${name}`), "etc/machine-id", "var/lib/dbus/machine-id"];
    for (const path of identity) await rm(join(root, path), { force: true });
  });
}
