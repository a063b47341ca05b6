import { existsSync, rmSync } from "node:fs";
import { POLICY } from "../../../blueprint/plugins/mesh/policy-names.ts";
import { runCommand, runJson } from "../../command.ts";
import { writeText } from "../../files.ts";
import { loadRules } from "../../nftables.ts";
import { formatReplacement, formatTableDiff, type Table } from "./table.ts";

const TABLES: string[] = [POLICY.table, POLICY.portTable];
/** Listing rules costs more than listing tables, so only every Nth repair does it. */
const REPAIRS_PER_RULE_CHECK = 3;

type Listing = { nftables: { table?: { family: string; name: string; handle: number }; rule?: unknown }[] };

/** Reconciles the kernel's tables with the desired ones, each change in one transaction. */
export class Loader {
  private loaded: { tables: Table[]; handles: string } | undefined;
  private repairCount = 0;

  async load(tables: Table[]): Promise<void> {
    const before = this.loaded;
    const input = before && tables.map((table, index) => formatTableDiff(before.tables[index], table)).join("");
    if (input === "") return;
    this.loaded = undefined;
    // A restore after a flush must never load older rules than the kernel had.
    rmSync(POLICY.ruleset, { force: true });
    const isPatched =
      input &&
      (await loadRules(input).then(
        () => true,
        () => false,
      ));
    writeText(POLICY.ruleset, tables.map(formatReplacement).join(""), 0o600);
    this.loaded = { tables, handles: before && isPatched ? before.handles : await restoreRuleset() };
  }

  /** Restores the saved rules if another process deleted, flushed or recreated the tables. It needs no API. */
  async repair(): Promise<void> {
    if (!existsSync(POLICY.ruleset) || (await this.isIntact())) return;
    const handles = await restoreRuleset();
    if (this.loaded) this.loaded.handles = handles;
  }

  private async isIntact(): Promise<boolean> {
    const handles = await readTableHandles();
    if (this.loaded ? handles.join() !== this.loaded.handles : handles.length < TABLES.length) return false;
    return this.repairCount++ % REPAIRS_PER_RULE_CHECK > 0 || (await Promise.all(TABLES.map(hasRules))).every(Boolean);
  }
}

async function restoreRuleset(): Promise<string> {
  await runCommand("nft", ["--file", POLICY.ruleset]);
  return (await readTableHandles()).join();
}

/** The kernel assigns a new handle each time a table is created. */
async function readTableHandles(): Promise<number[]> {
  const { nftables } = await runJson<Listing>("nft", ["--json", "list", "tables"]);
  return nftables.flatMap(({ table }) =>
    table && TABLES.includes(`${table.family} ${table.name}`) ? [table.handle] : [],
  );
}

function hasRules(table: string): Promise<boolean> {
  return runJson<Listing>("nft", ["--json", "--terse", "list", "chain", ...table.split(" "), "prerouting"]).then(
    ({ nftables }) => nftables.some(({ rule }) => rule),
    () => false,
  );
}
