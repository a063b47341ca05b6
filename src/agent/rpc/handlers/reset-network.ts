import type { CleanupTargets } from "../../../state/host-facts.ts";
import type { HostRecord } from "../../../state/host-record.ts";
import { getFamily } from "../../../util/address.ts";
import { hasExecutable, runCommand, runJson, splitLines, tryCommand } from "../../command.ts";
import { listTables } from "../../nftables.ts";
import { resetCalicoRouting } from "./reset-calico.ts";

export function matchesAny(patterns: string[], name: string): boolean {
  return patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}

/** Input for `iptables-restore --noflush` that removes the managed chains and rules, and touches nothing else. */
export function buildChainRemoval(saved: string, targets: Pick<CleanupTargets, "chains" | "ruleComments">): string {
  const isManaged = (chain = ""): boolean => matchesAny(targets.chains, chain);
  const isManagedRule = (row: string): boolean =>
    isManaged(/.* -[jg] (\S+)/.exec(row)?.[1]) ||
    matchesAny(targets.ruleComments ?? [], /--comment "([^"]*)"/.exec(row)?.[1] ?? "");
  return saved
    .split(/^\*/m)
    .slice(1)
    .map((section) => {
      const [table, ...rows] = splitLines(section);
      const chains = rows.flatMap((row) => /^:(\S+)/.exec(row)?.[1] ?? []).filter(isManaged);
      const rules = rows.filter((row) => row.startsWith("-A") && !isManaged(row.split(" ")[1]) && isManagedRule(row));
      const commands = [
        ...rules.map((row) => row.replace("-A", "-D")),
        ...["-F", "-X"].flatMap((verb) => chains.map((chain) => `${verb} ${chain}`)),
      ];
      return commands.length > 0 ? `*${table}\n${commands.join("\n")}\nCOMMIT\n` : "";
    })
    .join("");
}

/** Deleting a link also deletes its routes and neighbour entries. */
export async function resetNetwork({ leftovers: cleanupTargets, before }: HostRecord): Promise<void> {
  for (const { ifname } of await runJson<{ ifname: string }[]>("ip", ["-json", "link"])) {
    if (matchesAny(cleanupTargets.links, ifname)) await runCommand("ip", ["link", "delete", ifname]);
  }
  for (const range of cleanupTargets.routes ?? [])
    await runCommand("ip", [`-${getFamily(range)}`, "route", "flush", "root", range]);
  await removeRouteTables(cleanupTargets.routeTables);
  for (const executable of ["iptables", "ip6tables", "iptables-legacy", "ip6tables-legacy"].filter(hasExecutable)) {
    const input = buildChainRemoval(await runCommand(`${executable}-save`, []).catch(() => ""), cleanupTargets);
    if (input) await runCommand(`${executable}-restore`, ["--noflush"], { input });
  }
  await removeIpsets(cleanupTargets.ipsets);
  await resetCalicoRouting(cleanupTargets);
  for (const table of await listTables()) {
    const isCreatedByIptables = /^ip6? (filter|nat|mangle|raw)$/.test(table) && !before.tables.includes(table);
    if (cleanupTargets.tables.includes(table) || (isCreatedByIptables && (await isTableEmpty(table)))) {
      await runCommand("nft", ["delete", "table", ...table.split(" ")]);
    }
  }
}

/** `ip` fails for an absent table, rule or address family. */
async function removeRouteTables(tables: string[] = []): Promise<void> {
  for (const table of tables) {
    for (const family of ["-4", "-6"]) {
      while (await tryCommand("ip", [family, "rule", "delete", "table", table]));
      await tryCommand("ip", [family, "route", "flush", "table", table]);
    }
  }
}

async function removeIpsets(patterns: string[] = []): Promise<void> {
  if (patterns.length === 0 || !hasExecutable("ipset")) return;
  const sets = splitLines(await runCommand("ipset", ["list", "-name"])).filter((name) => matchesAny(patterns, name));
  if (sets.length > 0)
    await runCommand("ipset", ["restore"], { input: sets.map((name) => `destroy ${name}\n`).join("") });
}

async function isTableEmpty(table: string): Promise<boolean> {
  type Listing = { nftables: { rule?: unknown; chain?: { policy?: string } }[] };
  const { nftables } = await runJson<Listing>("nft", ["--json", "list", "table", ...table.split(" ")]);
  return !nftables.some(({ rule, chain }) => rule || chain?.policy === "drop");
}
