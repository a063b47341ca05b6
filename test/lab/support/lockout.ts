import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestCluster } from "./cluster.ts";

/**
 * Makes SSH arrive on a port that neither sshd nor cluster.yaml knows, so that `strict` really blocks it.
 * Returns the environment in which `ssh` uses that port, as an ssh_config would have it do.
 */
export async function redirectSshPort(cluster: TestCluster, hosts: string[], timeoutSeconds: number) {
  const redirect = "type nat hook prerouting priority -100; tcp dport 2222 redirect to 22;";
  for (const host of hosts) await cluster.sh(host, `nft 'table ip way-in { chain prerouting { ${redirect} }; }'`);
  const directory = join(cluster.lab.dir, "redirected");
  mkdirSync(directory, { recursive: true });
  const aliases = hosts.map((host) => `Host ${cluster.address(host)}\n  HostKeyAlias ${cluster.address(host)}\n`);
  writeFileSync(join(directory, "config"), aliases.join(""));
  const options = `-F ${directory}/config -o Port=2222 -o ConnectTimeout=${timeoutSeconds}`;
  writeFileSync(join(directory, "ssh"), `#!/bin/sh\nexec /usr/bin/ssh ${options} "$@"\n`, { mode: 0o755 });
  return { PATH: `${directory}:${process.env.PATH}` };
}
