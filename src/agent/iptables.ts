import { hasExecutable, runCommand, splitLines } from "./command.ts";
import { readText } from "./files.ts";

export type IptablesFamily = "ip" | "ip6";

/** A packet must pass both backends, and other programs may use either. */
export function listIptablesExecutables(family: IptablesFamily, table: string): string[] {
  // Asking the legacy backend for a table that it does not have would create that table.
  const hasLegacyTable = splitLines(readText(`/proc/net/${family}_tables_names`) ?? "").includes(table);
  const backends = [`${family}tables-nft`, ...(hasLegacyTable ? [`${family}tables-legacy`] : [])].filter(hasExecutable);
  return backends.length > 0 ? backends : [`${family}tables`];
}

/** The rules of a chain in the nat table of either backend. Empty if the chain does not exist. */
export async function readNatChain(family: IptablesFamily, chain: string): Promise<string> {
  const listings = listIptablesExecutables(family, "nat").map((executable) =>
    runCommand(executable, ["--wait", "-t", "nat", "-S", chain]).catch(() => ""),
  );
  return (await Promise.all(listings)).join("");
}
