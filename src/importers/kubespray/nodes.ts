import type { Draft, DraftNode } from "../draft.ts";
import { convertFlags } from "../flags.ts";
import {
  buildRoles,
  parseLabels,
  parseTaints,
  readInternalAddresses,
  readKeyPath,
  readSshPort,
  toNodeName,
} from "../nodes.ts";
import { Setting } from "../setting.ts";
import type { Inventory, InventoryHost } from "./inventory.ts";
import { parseSshArguments } from "./ssh-arguments.ts";
import type { Lookup, Variables } from "./variables.ts";

/** `families` selects which of a host's addresses the cluster uses. */
export function convertNodes(
  draft: Draft,
  inventory: Inventory,
  variables: Variables,
  families: ("ip" | "ip6")[],
): void {
  const hosts = [...inventory.hosts.values()].map((host) => ({
    host,
    groups: new Set(inventory.listGroups(host).map(({ name }) => name)),
  }));
  const jumpHost = hosts.find(({ host, groups }) => groups.has("bastion") || host.name === "bastion");
  const bastion = jumpHost && readBastion(jumpHost.host, variables.createLookup(jumpHost.host));
  const hasEtcdGroup = hosts.some(({ groups }) => groups.has("etcd"));
  for (const { host, groups } of hosts) {
    const [isControlPlane, isWorker] = [groups.has("kube_control_plane"), groups.has("kube_node")];
    const isEtcd = hasEtcdGroup ? groups.has("etcd") : isControlPlane;
    if (host === jumpHost?.host && !isControlPlane && !isWorker && !isEtcd) continue;
    const entry = new Setting({ value: host.name, line: host.line }, [host.name], {
      file: host.file,
      notes: draft.notes,
    });
    const roles = buildRoles({ name: host.name, controlPlane: isControlPlane, worker: isWorker, etcd: isEtcd }, entry);
    const get = variables.createLookup(host);
    if (roles.length === 0) {
      // The note on the host covers its addresses.
      for (const name of ["ansible_ssh_host", "ansible_host", "ip", "ip6", "access_ip"]) get(name).accept();
      continue;
    }
    const address = readAddress(host, get);
    const internalAddress = readInternalAddresses(...families.map((name) => get(name)));
    const access = get("access_ip");
    if (access.text() !== (internalAddress[0] ?? address))
      access.skip("nodes reach each other at internalAddress, from ip");
    if (get("ansible_connection").text() === "local")
      entry.note("Ansible ran on this host itself; Hawser connects over SSH");
    const extra = parseSshArguments(get("ansible_ssh_common_args"), get("ansible_ssh_extra_args"));
    const node: DraftNode = {
      name: toNodeName(get("kube_override_hostname").text() ?? host.name, entry),
      address,
      internalAddress,
      roles,
      labels: parseLabels(get("node_labels")),
      taints: parseTaints(get("node_taints")),
      ssh: { ...readLogin(get), knownHosts: extra.knownHosts, bastion: extra.bastion ?? bastion },
    };
    draft.nodes.push(node);
    draft.withNodes([node], () => {
      convertKubelet(draft, get);
      convertSysctls(draft, get("additional_sysctl"));
    });
  }
  if (draft.nodes.some(({ internalAddress }) => internalAddress?.length === 0)) {
    draft.note("Where a host has no ip, other nodes use its SSH address. Set internalAddress if they should not.");
  }
}

function convertKubelet(draft: Draft, get: Lookup): void {
  const config = get("kubelet_config_extra_args");
  draft.carry("overrides.kubelet", config, config.data());
  draft.carryAll("number", { "overrides.kubelet.maxPods": get("kubelet_max_pods") });
  draft.carryAll("flag", { "overrides.kubelet.failSwapOn": get("kubelet_fail_swap_on") });
  convertFlags(draft, "kubelet", get("kubelet_custom_flags"));
}

function convertSysctls(draft: Draft, setting: Setting): void {
  const entries = setting.items().map((item) => [item.get("name").text(), item.get("value").text()]);
  draft.carry("hosts.sysctls", setting, Object.fromEntries(entries.filter((entry) => !entry.includes(undefined))));
}

function readAddress(host: InventoryHost, get: Lookup): string {
  return get("ansible_ssh_host", "ansible_host").text() ?? host.name;
}

/** Where both spellings are set, Ansible's SSH connection takes the one with `ssh` in it. */
function readLogin(get: Lookup): Record<string, unknown> {
  return {
    user: get("ansible_ssh_user", "ansible_user").text(),
    port: readSshPort(get("ansible_ssh_port", "ansible_port")),
    key: readKeyPath(get("ansible_ssh_private_key_file", "ansible_private_key_file")),
    sudoPassword: readSudoPassword(get),
  };
}

function readSudoPassword(get: Lookup): object | undefined {
  const password = get("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass");
  password.skip("the value is a secret; put it in the environment variable SUDO_PASSWORD");
  get("ansible_password", "ansible_ssh_pass", "ansible_ssh_password").skip(
    "the value is a secret, and Hawser logs in with keys",
  );
  get("ansible_become").accept();
  const method = get("ansible_become_method");
  if (method.text() !== "sudo") method.skip("Hawser becomes root with sudo");
  return password.isSet ? { env: "SUDO_PASSWORD" } : undefined;
}

function readBastion(host: InventoryHost, get: Lookup): object {
  const { user, port, key } = readLogin(get);
  return { address: readAddress(host, get), user, port, key };
}
