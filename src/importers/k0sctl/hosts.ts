import { posix } from "node:path";
import { quoteValue } from "../../spec/problem.ts";
import { convertCloudProvider } from "../common.ts";
import type { Draft, DraftNode } from "../draft.ts";
import { convertFlagEntries, parseFlags } from "../flags.ts";
import { convertKubeletConfiguration } from "../kubeadm/components.ts";
import { getRawText } from "../manifests.ts";
import { parseLabels, parseTaints, readInternalAddresses, readKeyPath, readSshPort, toNodeName } from "../nodes.ts";
import { Setting } from "../setting.ts";

const ROLES = ["controller", "controller+worker", "single", "worker"];
const CONTROL_PLANE_TAINT = /^node-role\.kubernetes\.io\/(control-plane|master)(:|$)/;
/** These say how k0sctl installs k0s's own binary. */
const INSTALLER_KEYS = ["uploadBinary", "useExistingK0s", "k0sBinaryPath", "k0sInstallPath", "k0sDownloadURL", "os"];
const INSTALLER_FLAGS = ["debug", "verbose", "force", "enable-dynamic-config"];

/** Returns the components that a host's `--disable-components` names. */
export function convertHosts(draft: Draft, hosts: Setting, workerProfiles: Setting): string[] {
  const profiles = new Map(workerProfiles.items().map((profile) => [getRawText(profile, "name"), profile]));
  const disabledComponents = hosts.items().flatMap((host) => convertHost(draft, host, profiles));
  if (draft.nodes.some(({ name }) => !name))
    draft.note("k0s named nodes after their hostnames. Here a host without `hostname` is named after its address.");
  return disabledComponents;
}

function convertHost(draft: Draft, host: Setting, profiles: Map<string, Setting>): string[] {
  const connection = ["ssh", "openSSH", "winRM", "winrm"].map((key) => host.get(key)).find(({ isSet }) => isSet);
  const address = connection?.get("address").text() ?? host.get("privateAddress").text();
  const role = host.get("role").text() ?? "";
  const skipReason = findSkipReason(host, role, address);
  if (skipReason || !address) return host.skip(skipReason ?? "", "high") ?? [];

  const flags = new Map(parseFlags(host.get("installFlags")));
  const takeFlag = (name: string): Setting => {
    const flag = flags.get(name) ?? new Setting({ value: null }, [], host.origin);
    flags.delete(name);
    return flag;
  };
  for (const key of INSTALLER_KEYS) host.get(key).accept();
  for (const name of INSTALLER_FLAGS) takeFlag(name);

  // A controller that runs a kubelet is tainted by default, like a control plane without the worker role.
  const isUntainted = [
    host.get("noTaints").flag(),
    takeFlag("no-taints").flag(),
    host
      .get("taints", "delete")
      .texts()
      .some((taint) => CONTROL_PLANE_TAINT.test(taint)),
  ].some(Boolean);
  const hasKubelet = takeFlag("enable-worker").flag() || role === "controller+worker";
  const isWorker = takeFlag("single").flag() || role === "single" || role === "worker" || (hasKubelet && isUntainted);

  const kubeletFlags = new Map(parseFlags(takeFlag("kubelet-extra-args")));
  const nodeIp = kubeletFlags.get("node-ip");
  kubeletFlags.delete("node-ip");
  const privateAddresses = readInternalAddresses(host.get("privateAddress"));
  const cloudProvider = takeFlag("enable-cloud-provider");
  if (cloudProvider.flag()) convertCloudProvider(draft, cloudProvider, "external");

  const name = host.get("hostname").text();
  const isWindows = /^winrm$/i.test(String(connection?.path.at(-1))) || host.get("os").text() === "windows";
  if (isWindows) connection?.accept();
  host.get("labels", "delete").accept();
  const node: DraftNode = {
    name: name && toNodeName(name, host.get("hostname")),
    address,
    internalAddress: nodeIp ? readInternalAddresses(nodeIp) : privateAddresses,
    roles: [...(role === "worker" ? [] : (["control-plane"] as const)), ...(isWorker ? (["worker"] as const) : [])],
    os: isWindows ? "windows" : undefined,
    labels: { ...parseLabels(takeFlag("labels")), ...parseLabels(host.get("labels", "apply")) },
    taints: [...parseTaints(takeFlag("taints")), ...parseTaints(host.get("taints", "apply"))],
    ssh: connection && !isWindows ? readSshSettings(connection) : undefined,
    files: readFiles(host.get("files")),
  };
  draft.nodes.push(node);
  const profileFlag = takeFlag("profile");
  const profile = profiles.get(profileFlag.text() ?? "default");
  if (isWindows || !profile) profileFlag.skip("no worker profile of that name applies");
  if (isWindows) for (const flag of kubeletFlags.values()) flag.skip("a Windows node takes no overrides");
  else {
    draft.withNodes([node], () => {
      profile?.get("name").accept();
      if (profile) convertKubeletConfiguration(draft, profile.get("values"));
      convertFlagEntries(draft, "kubelet", [...kubeletFlags]);
    });
  }
  const disabledComponents = takeFlag("disable-components").texts();
  for (const flag of flags.values()) flag.skip("the flag is specific to k0s");
  return disabledComponents;
}

/** Only a single local text file maps to `nodes[].files`. */
function readFiles(files: Setting): DraftNode["files"] {
  return files.items().flatMap((file) => {
    const [source = "", name, directory] = ["src", "dst", "dstDir"].map((key) => file.get(key).text());
    const path = name?.startsWith("/") ? name : directory && posix.join(directory, name ?? posix.basename(source));
    const isTextFile = /\.(conf|cfg|ya?ml|json|toml|pem|crt|sh|rules|service|txt)$/.test(source);
    if (!path || !isTextFile || /[*?[{]|:\/\//.test(source))
      return file.skip("nodes[].files takes one local text file for each entry") ?? [];
    if (/k0s|containerd/.test(path))
      return file.skip("the file configures k0s or its containerd; see addons, registries and overrides", "high") ?? [];
    file.get("name").accept();
    return {
      path,
      source,
      mode: file
        .get("perm")
        .text()
        ?.replace(/^(?:0o?)?([0-7]{3})$/, "0$1"),
    };
  });
}

function findSkipReason(host: Setting, role: string, address: string | undefined): string | undefined {
  if (host.get("reset").flag()) return "the host is marked for removal";
  if (!ROLES.includes(role)) return `the role ${quoteValue(role)} is not one of ${ROLES.join(", ")}`;
  return address ? undefined : "the host has no usable SSH address; add it to nodes";
}

function readSshSettings(connection: Setting): Record<string, unknown> {
  // With openSSH, the user's ssh_config has the defaults.
  const defaultUser = connection.path.at(-1) === "ssh" ? "root" : undefined;
  const readLogin = (login: Setting): object => ({
    user: login.get("user").text() ?? defaultUser,
    port: readSshPort(login.get("port")),
    key: readKeyPath(login.get("keyPath")),
  });
  const bastion = connection.get("bastion");
  const address = bastion.get("address").text();
  return { ...readLogin(connection), bastion: address && { address, ...readLogin(bastion) } };
}
