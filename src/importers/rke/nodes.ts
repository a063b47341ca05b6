import { quoteValue } from "../../spec/problem.ts";
import type { Draft } from "../draft.ts";
import {
  buildRoles,
  type Host,
  parseTaints,
  readInternalAddresses,
  readKeyPath,
  readSshPort,
  toNodeName,
} from "../nodes.ts";
import type { Setting } from "../setting.ts";

const ROLES = ["controlplane", "etcd", "worker"];

export function convertNodes(draft: Draft, root: Setting): void {
  const usesAgent = root.get("ssh_agent_auth").flag();
  const sharedKey = readKeyPath(root.get("ssh_key_path")) ?? "~/.ssh/id_rsa";
  if (usesAgent) root.get("ssh_key_path").skip("with ssh_agent_auth, the SSH agent has the keys");
  const readLogin = (host: Setting): Record<string, unknown> => {
    // RKE overwrites it with the top-level value, and OpenSSH asks the agent in any case.
    host.get("ssh_agent_auth").accept();
    skipInlineKey(host.get("ssh_key"));
    const key = readKeyPath(host.get("ssh_key_path")) ?? (usesAgent ? undefined : sharedKey);
    return { user: host.get("user").text(), port: readSshPort(host.get("port")), key };
  };
  const bastionSetting = root.get("bastion_host");
  const bastion = bastionSetting.get("address").text() && {
    address: bastionSetting.get("address").text(),
    ...readLogin(bastionSetting),
  };

  for (const node of root.get("nodes").items()) {
    const address = node.get("address").text() ?? "";
    const name = toNodeName(node.get("hostname_override").text() ?? address, node);
    const roles = buildRoles({ name: name ?? address, ...parseRoles(node.get("role")) }, node);
    if (roles.length === 0) {
      node.accept();
      continue;
    }
    if (node.get("docker_socket").text() !== "/var/run/docker.sock")
      node.get("docker_socket").skip("Hawser uses containerd");
    draft.nodes.push({
      name,
      address,
      internalAddress: readInternalAddresses(node.get("internal_address")),
      roles,
      labels: node.get("labels").pairs(),
      taints: parseTaints(node.get("taints")),
      ssh: { ...readLogin(node), bastion },
    });
  }
}

function parseRoles(setting: Setting): Omit<Host, "name"> {
  const roles = setting.texts().map((role) => role.toLowerCase());
  for (const role of roles.filter((role) => !ROLES.includes(role))) setting.note(`RKE has no role ${quoteValue(role)}`);
  return {
    controlPlane: roles.includes("controlplane"),
    etcd: roles.includes("etcd"),
    worker: roles.includes("worker"),
  };
}

function skipInlineKey(setting: Setting): void {
  const isPath = /^[~/.][\w./-]{1,80}$/.test(String(setting.tree.value));
  setting.skip(
    isPath
      ? "the value is a path, where RKE expects the key itself; if that is the key to use, set ssh.key to it"
      : "the value is a private key; save it in a file and set ssh.key to that",
  );
}
