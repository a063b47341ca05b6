/** Makes lab hosts look like a company's: hardened, and with existing software. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { openBundle, readBlob } from "../../../src/artifacts/index.ts";
import { generateKey } from "../../../src/lab/disk.ts";
import { BUSYBOX_IMAGE, execOnHost, importImage } from "../../../src/lab/index.ts";
import type { TestCluster } from "./cluster.ts";

export const SUDO_PASSWORD = `sudo secret $(id) 'quoted' \\n`;

/** Adds the user `admin`, whose sudo requires a password. Returns the `ssh` settings for that user. */
export async function addPasswordUser(cluster: TestCluster, host: string) {
  await cluster.sh(
    host,
    `useradd --create-home --shell /bin/bash admin
    cp /etc/ssh/authorized_keys/ops /etc/ssh/authorized_keys/admin
    echo 'admin ALL=(ALL) ALL' >/etc/sudoers.d/admin
    echo 'echo Welcome; printf "no line end"' >/home/admin/.bashrc`,
  );
  await execOnHost(cluster.lab, host, ["chpasswd"], { input: `admin:${SUDO_PASSWORD}\n` });
  const file = join(cluster.lab.dir, "sudo password");
  writeFileSync(file, `${SUDO_PASSWORD}\r\n`);
  return { user: "admin", sudoPassword: { file } };
}

/** Makes `host` a bastion whose only user has a key of its own and no shell. Returns the value of `ssh.bastion`. */
export async function makeBastion(cluster: TestCluster, host: string) {
  const key = join(cluster.lab.dir, "bastion key 100%");
  await cluster.sh(
    host,
    `useradd --no-create-home --shell /usr/sbin/nologin --password '*' jump
    rm /etc/ssh/authorized_keys/*
    echo '${await generateKey(key)}' >/etc/ssh/authorized_keys/jump`,
  );
  return { address: cluster.address(host), user: "jump", key };
}

/** From here on, `host` is out of this machine's reach, and the bastion reaches only its SSH port. */
export function restrictToBastion(cluster: TestCluster, host: string, bastion: string) {
  return cluster.sh(
    host,
    `nft 'add table ip company; add chain ip company input { type filter hook input priority -50; }
      add rule ip company input ip saddr ${cluster.lab.machine.ipv4} drop
      add rule ip company input ip saddr ${cluster.address(bastion)} tcp dport != 22 drop'`,
  );
}

/** Installs containerd as Docker's package does, with its CRI plugin off, and starts the container `unmanaged`. */
export async function installContainerd(cluster: TestCluster, host: string) {
  const bundle = await openBundle(cluster.lab.bundle);
  const commands = { containerd: ["tar", "xzC", "/usr"], runc: ["install", "/dev/stdin", "/usr/bin/runc"] };
  for (const file of bundle.files.filter(({ name }) => name in commands)) {
    await execOnHost(cluster.lab, host, commands[file.name], { input: readBlob(bundle, file) });
  }
  await cluster.sh(
    host,
    `mkdir /etc/containerd
    printf 'root = "/var/lib/their-containerd"\\ndisabled_plugins = ["cri"]\\n' >/etc/containerd/config.toml
    printf '[Service]\\nType=notify\\nExecStart=/usr/bin/containerd\\nKillMode=process\\nDelegate=yes\\n[Install]\\nWantedBy=multi-user.target\\n' >/usr/lib/systemd/system/containerd.service
    systemctl enable --now containerd`,
  );
  await importImage(cluster.lab, BUSYBOX_IMAGE, [host]);
  await cluster.sh(
    host,
    `ctr -n k8s.io images export - ${BUSYBOX_IMAGE} | ctr -n moby images import -
    ctr -n k8s.io images remove --sync ${BUSYBOX_IMAGE}
    ctr -n moby run --detach --null-io ${BUSYBOX_IMAGE} unmanaged sleep 9999`,
  );
}
