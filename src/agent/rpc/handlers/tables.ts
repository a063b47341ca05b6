import { runCommand } from "../../command.ts";
import { listTables } from "../../nftables.ts";

/** `table` is "family name". It need not exist. */
export async function deleteTable({ table }: { table: string }): Promise<void> {
  if ((await listTables()).includes(table)) await runCommand("nft", ["delete", "table", ...table.split(" ")]);
}
