import { randomBytes } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { SUDO_USER } from "./base.ts";
import { writeFiles } from "./files.ts";
import type { Lab, LabHost } from "./layout.ts";
import { awaitAllSettled, runCommand } from "./system.ts";

export function getDiskPath(lab: Lab, host: LabHost): string {
  return join(lab.disks, host.name);
}

/** Makes an SSH key pair at `path` and returns the public key. */
export async function generateKey(path: string): Promise<string> {
  await runCommand("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path]);
  return (await readFile(`${path}.pub`, "utf8")).trim();
}

/** Creates a host's persistent files on top of the base. Returns its known_hosts line. */
export async function createDisk(lab: Lab, host: LabHost, operatorKey: string): Promise<string> {
  const disk = getDiskPath(lab, host);
  const upper = join(disk, "upper");
  await mkdir(join(disk, "root"), { recursive: true });
  await writeFiles(upper, {
    "etc/hostname": `${host.name}\n`,
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n".concat(
      `${host.ipv4} ${host.name}\n`,
    ),
    "etc/resolv.conf": `nameserver ${lab.gateway.ipv4}\n`,
    "etc/machine-id": `${randomBytes(16).toString("hex")}\n`,
    "etc/ssh/sshd_config.d/lab-keys.conf": "AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/authorized_keys/%u\n",
    // The cheapest of each: one machine pays for both ends of every login and upload.
    "etc/ssh/sshd_config.d/lab-cipher.conf": "Ciphers aes128-gcm@openssh.com\nKexAlgorithms curve25519-sha256\n",
    "etc/ssh/authorized_keys/root": `${operatorKey}\n`,
    [`etc/ssh/authorized_keys/${SUDO_USER}`]: `${operatorKey}\n`,
  });
  // Whatever the caller's umask is, these must be readable on the host, and writable only by root.
  await runCommand("chmod", ["--recursive", "u=rwX,go=rX", upper]);
  const [hostKey] = await awaitAllSettled([
    generateKey(join(upper, "etc/ssh/ssh_host_ed25519_key")),
    runCommand("cp", ["--archive", join(lab.base, "var"), disk]),
  ]);
  return `${host.name},${host.ipv4},${host.ipv6} ${hostKey}\n`;
}
