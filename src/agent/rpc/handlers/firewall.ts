import { existsSync, lstatSync, mkdirSync, rmdirSync, rmSync } from "node:fs";
import { digestAllowlists } from "../../../firewall/allowlist.ts";
import { formatRuleset } from "../../../firewall/ruleset.ts";
import type { AllowlistEntry, HostPolicy } from "../../../firewall/types.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { FIREWALL_ROLLBACK_SECONDS } from "../../../protocol/rpc.ts";
import { HawserError } from "../../../util/errors.ts";
import { toUnit } from "../../../util/formats.ts";
import { waitFor } from "../../../util/wait.ts";
import { hasExecutable, runCommand, signal, tryCommand } from "../../command.ts";
import { listDirectory, readText, writeText } from "../../files.ts";
import {
  applyManagerChanges,
  type FirewallManagerName,
  listActiveManagers,
  planManagerChanges,
} from "../../firewall/managers.ts";
import { rollBackFirewall, startRollbackTimer, stopRollbackTimer } from "../../firewall/rollback.ts";
import { readSshPorts } from "../../firewall/ssh-ports.ts";
import {
  FIREWALL,
  hasFirewall,
  isApplied,
  readAllowlist,
  readAllowRules,
  readCachedNodes,
  readOperatorAllowlist,
  readSetting,
  type Setting,
  syncFirewall,
  withFirewallLock,
  writeIfChanged,
} from "../../firewall/state.ts";
import { loadRules } from "../../nftables.ts";
import { restoreSelinuxLabels } from "./apply.ts";

export { rollBackFirewall };

const UNIT = "hawser-firewall.service";
const UNIT_FILE = `${PATHS.units}/${UNIT}`;
const UNIT_LINK = `${PATHS.units}/multi-user.target.wants/${UNIT}`;
const LOAD_COMMAND = `/usr/bin/env nft --file ${FIREWALL.ruleset}`;

const UNIT_CONTENT = toUnit({
  Unit: {
    Description: "Hawser's host firewall",
    Wants: "network-pre.target",
    Before: "network-pre.target",
    DefaultDependencies: "no",
    // The distribution's ruleset starts by flushing every table.
    After: ["local-fs.target", "nftables.service"],
    PartOf: "nftables.service",
    ReloadPropagatedFrom: "nftables.service",
  },
  Service: { Type: "oneshot", RemainAfterExit: "yes", ExecStart: LOAD_COMMAND, ExecReload: LOAD_COMMAND },
  Install: { WantedBy: "multi-user.target" },
});

const isLoadedAtBoot = (): boolean =>
  readText(UNIT_FILE) === UNIT_CONTENT && lstatSync(UNIT_LINK, { throwIfNoEntry: false }) !== undefined;

export interface FirewallState {
  hasNft: boolean;
  managers: FirewallManagerName[];
  /** True if any firewall state is on the host, even if no change was ever confirmed. */
  present: boolean;
  confirmed?: Setting & {
    /** The table, the boot unit and the firewall managers match the setting, and no ruleset is pending. */
    intact: boolean;
    /** A digest of every allowlist entry. */
    nodes: string;
    /** The allowlist entries that come only from the operator. */
    admitted: AllowlistEntry[];
  };
}

export async function observeFirewall(): Promise<FirewallState> {
  const state = { hasNft: hasExecutable("nft"), managers: await listActiveManagers(), present: hasFirewall() };
  if (!state.present) return state;
  return withFirewallLock(async () => {
    const setting = readSetting("confirmed");
    if (!setting) return state;
    const isIntact =
      !existsSync(FIREWALL.pending) &&
      isLoadedAtBoot() &&
      planManagerChanges(state.managers, readAllowRules(setting.policy)).length === 0 &&
      (await isApplied(setting));
    const nodes = digestAllowlists(readAllowlist(setting.policy));
    return { ...state, confirmed: { ...setting, intact: isIntact, nodes, admitted: readOperatorAllowlist() } };
  });
}

/** Applies `policy` until the rollback timer expires or `confirmFirewall` is called. */
export async function applyPendingFirewall({
  policy,
  listed,
}: {
  policy: HostPolicy;
  listed: AllowlistEntry[];
}): Promise<void> {
  if (!hasExecutable("nft"))
    throw new HawserError("the host has no nft executable", { fix: "Install the nftables package." });
  const [ports, active] = await Promise.all([readSshPorts(policy.sshPort), listActiveManagers(), rollBackFirewall()]);
  mkdirSync(FIREWALL.directory, { recursive: true, mode: 0o700 });
  await withFirewallLock(async () => {
    writeIfChanged(FIREWALL.allowlist, JSON.stringify(listed));
    await startRollbackTimer(planManagerChanges(active, readAllowRules(policy)));
    writeText(FIREWALL.pending, JSON.stringify({ policy, sshPorts: ports } satisfies Setting), 0o600);
    await syncFirewall();
  });
}

export async function confirmFirewall(): Promise<void> {
  await withFirewallLock(async () => {
    const pendingSetting = readText(FIREWALL.pending);
    if (!pendingSetting)
      throw new HawserError(
        `firewall rollback timer (${FIREWALL_ROLLBACK_SECONDS} s) expired before the change was confirmed`,
        { fix: "Run again." },
      );
    writeIfChanged(FIREWALL.confirmed, pendingSetting);
    await syncFirewall();
    await stopRollbackTimer();
    if (isLoadedAtBoot()) return;
    writeText(UNIT_FILE, UNIT_CONTENT, 0o644);
    await restoreSelinuxLabels([UNIT_FILE, FIREWALL.ruleset]);
    await runCommand("systemctl", ["enable", "--now", "--no-reload", UNIT]);
  });
}

/** Updates the node allowlist. That does not affect SSH, so it needs no rollback timer. */
export async function updateAllowlist({ listed }: { listed: AllowlistEntry[] }): Promise<void> {
  await withFirewallLock(async () => {
    writeIfChanged(FIREWALL.allowlist, JSON.stringify(listed));
    await syncFirewall();
  });
}

/**
 * An operator's allowlist entry is dropped once the API reports its address, so a deleted Node must first leave the
 * agent's cache too.
 */
export async function awaitDeparture({ node }: { node: string }): Promise<void> {
  await waitFor("the agent", { timeoutSeconds: 10, signal }, async () => {
    if (readCachedNodes().some(({ name }) => name === node)) throw new Error(`the agent still lists ${node}`);
  });
}

/** Removes a host's first firewall, once its pending ruleset has been confirmed or rolled back. */
export async function withdrawFirewall(): Promise<void> {
  await waitFor(
    "the pending firewall ruleset to be confirmed or rolled back",
    { timeoutSeconds: 2 * FIREWALL_ROLLBACK_SECONDS, signal },
    async () => {
      if (existsSync(FIREWALL.pending)) throw new Error(`${FIREWALL.pending} still exists`);
    },
  );
  await removeFirewall();
}

export async function removeFirewall(): Promise<void> {
  if (!hasFirewall()) return;
  await withFirewallLock(async () => {
    await stopRollbackTimer();
    await tryCommand("systemctl", ["disable", "--now", "--no-reload", UNIT]);
    await applyManagerChanges(planManagerChanges(await listActiveManagers()));
    if (hasExecutable("nft")) await loadRules(formatRuleset(undefined, [], []));
    for (const path of [UNIT_FILE, FIREWALL.ruleset, FIREWALL.directory])
      rmSync(path, { recursive: true, force: true });
  });
  for (const directory of [PATHS.config, PATHS.state, PATHS.run]) {
    if (existsSync(directory) && listDirectory(directory).length === 0) rmdirSync(directory);
  }
}
