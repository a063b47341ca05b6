/** The firewall's state on a host, and the table derived from it. Sessions and the daemon access it under a lock. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync } from "node:fs";
import { type AllowRules, buildAllowRules } from "../../firewall/allow-rules.ts";
import { buildAllowlist, mergeAllowlists, subtractAllowlist } from "../../firewall/allowlist.ts";
import { FIREWALL_TABLE, formatRuleset } from "../../firewall/ruleset.ts";
import type { AllowlistEntry, HostPolicy } from "../../firewall/types.ts";
import type { NodeInfo } from "../../protocol/agent-config.ts";
import { PATHS } from "../../protocol/paths.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { HawserError } from "../../util/errors.ts";
import { runCommand } from "../command.ts";
import { readJsonIfValid, readText, writeText } from "../files.ts";
import { loadRules } from "../nftables.ts";
import { applyManagerChanges, listActiveManagers, planManagerChanges } from "./managers.ts";

const DIRECTORY = `${PATHS.state}/firewall`;
const PENDING_DIRECTORY = `${PATHS.run}/firewall`;

export const FIREWALL = {
  directory: DIRECTORY,
  confirmed: `${DIRECTORY}/confirmed.json`,
  /** Allowlist entries from the operator that the API has not yet reported. */
  allowlist: `${DIRECTORY}/admitted.json`,
  loaded: `${DIRECTORY}/loaded.json`,
  /** The confirmed rules, ready for a boot or a rollback, neither of which needs the agent. */
  ruleset: `${PATHS.config}/firewall.nft`,
  pendingDirectory: PENDING_DIRECTORY,
  pending: `${PENDING_DIRECTORY}/trial.json`,
} as const;

export interface Setting {
  policy: HostPolicy;
  sshPorts: number[];
}

export const hasFirewall = (): boolean => existsSync(DIRECTORY);

export const readSetting = (kind: "confirmed" | "pending"): Setting | undefined => readJsonIfValid(FIREWALL[kind]);
export const readOperatorAllowlist = (): AllowlistEntry[] => readJsonIfValid(FIREWALL.allowlist) ?? [];
export const readCachedNodes = (): NodeInfo[] => readJsonIfValid(PATHS.members) ?? [];

export function writeIfChanged(path: string, text: string): void {
  if (readText(path) !== text) writeText(path, text, 0o600, { durable: true });
}

function buildApiAllowlist(policy: HostPolicy): AllowlistEntry[] {
  return buildAllowlist(readCachedNodes(), policy.joinCidrs);
}

export function readAllowlist(policy: HostPolicy): AllowlistEntry[] {
  return mergeAllowlists(readOperatorAllowlist(), buildApiAllowlist(policy));
}

export const readAllowRules = (policy: HostPolicy): AllowRules => buildAllowRules(policy, readAllowlist(policy));

/** The kernel releases the lock if this process dies. */
export async function withFirewallLock<T>(action: () => Promise<T>): Promise<T> {
  const directory = openSync(DIRECTORY, "r");
  try {
    const [status] = await once(
      spawn("flock", ["--wait", "60", "3"], { stdio: ["ignore", "ignore", "ignore", directory] }),
      "exit",
    );
    if (status !== 0) throw new HawserError(`another process holds the lock on ${DIRECTORY}`);
    return await action();
  } finally {
    closeSync(directory);
  }
}

const formatSetting = (setting?: Setting): string =>
  formatRuleset(setting?.policy, setting ? readAllowlist(setting.policy) : [], setting?.sshPorts ?? []);

async function computeStamp(ruleset: string): Promise<string> {
  const listing = await runCommand("nft", ["--stateless", "list", "table", ...FIREWALL_TABLE.split(" ")]).catch(
    () => "",
  );
  return JSON.stringify([computeSha256(ruleset), computeSha256(listing)]);
}

/** Whether the kernel and the boot ruleset file both match `setting`. */
export async function isApplied(setting: Setting): Promise<boolean> {
  const ruleset = formatSetting(setting);
  return readText(FIREWALL.ruleset) === ruleset && readText(FIREWALL.loaded) === (await computeStamp(ruleset));
}

/** Reconciles the table, the boot ruleset file and the firewall managers with the state. The caller holds the lock. */
export async function syncFirewall(): Promise<void> {
  const confirmed = readSetting("confirmed");
  const current = readSetting("pending") ?? confirmed;
  if (!current) return;
  // From now on the API is authoritative for these nodes, so that deleting a Node removes its entry.
  writeIfChanged(
    FIREWALL.allowlist,
    JSON.stringify(subtractAllowlist(readOperatorAllowlist(), buildApiAllowlist(current.policy))),
  );
  writeIfChanged(FIREWALL.ruleset, formatSetting(confirmed));
  await loadRuleset(formatSetting(current));
  await applyManagerChanges(planManagerChanges(await listActiveManagers(), readAllowRules(current.policy)));
}

async function loadRuleset(ruleset: string): Promise<void> {
  const loaded = readText(FIREWALL.loaded);
  if (loaded?.includes(computeSha256(ruleset)) && loaded === (await computeStamp(ruleset))) return;
  await loadRules(ruleset);
  writeText(FIREWALL.loaded, await computeStamp(ruleset), 0o600);
}
