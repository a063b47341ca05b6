import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { hasExecutable, type RunOptions, runCommand, splitLines } from "./command.ts";

/** Loads `rules` in one transaction, from a file: nft before 1.0.2 cannot read stdin when it is a socket. */
export async function loadRules(rules: string, options?: RunOptions): Promise<void> {
  using directory = mkdtempDisposableSync("/run/hawser-nft-");
  writeFileSync(`${directory.path}/rules`, rules);
  await runCommand("nft", ["--file", `${directory.path}/rules`], options);
}

/** Every table on the host, as "family name". */
export async function listTables(): Promise<string[]> {
  if (!hasExecutable("nft")) return [];
  return splitLines(await runCommand("nft", ["list", "tables"])).map((line) => line.replace(/^table /, ""));
}

/**
 * Returns a function that replaces the contents of `table` with `body` in one transaction, unless they are unchanged.
 */
export function createTableReconciler(table: string): (body: string) => Promise<void> {
  const listTable = (): Promise<string> =>
    runCommand("nft", ["--stateless", "list", "table", ...table.split(" ")]).catch(() => "");
  let loaded: { body: string; listing: string } | undefined;
  return async (body) => {
    if (loaded?.body === body && loaded.listing && loaded.listing === (await listTable())) return;
    await loadRules(`table ${table}\ndelete table ${table}\ntable ${table} {\n${body}\n}\n`);
    loaded = { body, listing: await listTable() };
  };
}
