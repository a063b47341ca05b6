import { existsSync, rmSync, statSync } from "node:fs";
import {
  type AllowRules,
  formatFirewalldPolicy,
  formatFirewalldZone,
  withUfwSection,
} from "../../firewall/allow-rules.ts";
import { hasExecutable, runCommand, tryCommand } from "../command.ts";
import { readText, writeText } from "../files.ts";
import { restoreSelinuxLabels } from "../rpc/handlers/apply.ts";

export type FirewallManagerName = "firewalld" | "ufw";

/** A host firewall manager. Each is configured through its files, in one reload. */
interface FirewallManager {
  name: FirewallManagerName;
  isActive(): Promise<boolean>;
  /**
   * Contents by path; undefined for a file that should not exist. Without `allowRules`, the files without Hawser's
   * rules.
   */
  buildFiles(allowRules?: AllowRules): Record<string, string | undefined>;
  /** A shell script, since the rollback script runs it too. */
  reload: string;
}

/** Before RHEL 9.3 a reload empties iptables, and nothing would write the rules of running pods' hostPorts again. */
const RELOAD_FIREWALLD = `list_cni_rules() { "$1-save" -t nat 2>/dev/null | grep -E '^[*]nat|^COMMIT|CNI-'; }
restore_cni_rules() { case $2 in *CNI-*) list_cni_rules "$1" | grep -q CNI- || printf '%s\\n' "$2" | "$1-restore" --noflush ;; esac; }
ipv4=$(list_cni_rules iptables) ipv6=$(list_cni_rules ip6tables)
firewall-cmd --reload && restore_cni_rules iptables "$ipv4" && restore_cni_rules ip6tables "$ipv6"`;

const MANAGERS: FirewallManager[] = [
  {
    name: "firewalld",
    isActive: async () => hasExecutable("firewall-cmd") && tryCommand("systemctl", ["is-active", "firewalld.service"]),
    buildFiles: (allowRules) => ({
      "/etc/firewalld/policies/hawser-host.xml": allowRules && formatFirewalldPolicy(allowRules, "HOST"),
      "/etc/firewalld/policies/hawser-pods.xml": allowRules && formatFirewalldPolicy(allowRules, "ANY"),
      // Zones are tried in the order of their names, so any of the administrator's comes first.
      "/etc/firewalld/zones/zz-hawser.xml": allowRules && formatFirewalldZone(allowRules),
    }),
    reload: RELOAD_FIREWALLD,
  },
  {
    name: "ufw",
    isActive: async () => hasExecutable("ufw") && /^ENABLED=["']?yes/im.test(readText("/etc/ufw/ufw.conf") ?? ""),
    buildFiles(allowRules) {
      const editRulesFile = (path: string, family: 4 | 6): Record<string, string> => {
        const text = readText(path);
        return text === undefined ? {} : { [path]: withUfwSection(text, family, allowRules) };
      };
      return { ...editRulesFile("/etc/ufw/after.rules", 4), ...editRulesFile("/etc/ufw/after6.rules", 6) };
    },
    reload: "ufw reload",
  },
];

export interface FirewallManagerChange {
  files: [path: string, content: string | undefined][];
  /** Absent when that firewall is not running. */
  reload?: FirewallManager["reload"];
}

export async function listActiveManagers(): Promise<FirewallManagerName[]> {
  const active = await Promise.all(MANAGERS.map((manager) => manager.isActive()));
  return MANAGERS.filter((_, index) => active[index]).map(({ name }) => name);
}

/**
 * The file changes that add `allowRules` to the `active` managers or, without `allowRules`, remove the managed rules
 * from all managers.
 */
export function planManagerChanges(active: FirewallManagerName[], allowRules?: AllowRules): FirewallManagerChange[] {
  return MANAGERS.filter(({ name }) => !allowRules || active.includes(name)).flatMap(({ name, buildFiles, reload }) => {
    const changed = Object.entries(buildFiles(allowRules)).filter(([path, content]) => readText(path) !== content);
    return changed.length > 0 ? [{ files: changed, reload: active.includes(name) ? reload : undefined }] : [];
  });
}

export async function applyManagerChanges(changes: FirewallManagerChange[]): Promise<void> {
  for (const { files, reload } of changes) {
    for (const [path, content] of files) {
      if (content === undefined) rmSync(path, { force: true });
      else writeText(path, content, statSync(path, { throwIfNoEntry: false })?.mode ?? 0o644, { durable: true });
    }
    await restoreSelinuxLabels(files.map(([path]) => path).filter(existsSync));
    // An interrupted reload would leave ufw disabled.
    if (reload) await runCommand("sh", [], { input: reload, isUninterruptible: true });
  }
}
