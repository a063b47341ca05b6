import { Argument, type Command } from "commander";
import { IMPORT_KINDS, type ImportKind } from "../../importers/kinds.ts";
import type { ImportFlags } from "../import.ts";
import { collectValues, createJsonOption } from "../options.ts";

export function register(program: Command): void {
  program
    .command("import")
    .description("print a cluster file made from another tool's files; contacts nothing")
    .addArgument(new Argument("<kind>", "the tool").choices(IMPORT_KINDS))
    .argument("<path...>", "its file or directory, or - for standard input")
    .option("--name <name>", "the cluster's name; with capa, also which of several clusters")
    .option(
      "--control-plane <hosts>",
      "with rke2, capa and kubeadm: ADDRESS or NAME=ADDRESS, separated by commas",
      collectValues,
    )
    .option("--worker <hosts>", "workers, likewise", collectValues)
    .option("--ssh-user <user>", "the user to log in as")
    .option("--ssh-key <file>", "the private key")
    .option("--save-addons <file>", "with rke: a new file for the inline add-ons, which may hold secrets")
    .addOption(createJsonOption())
    .action(async (kind: ImportKind, paths: string[], flags: ImportFlags) => {
      const { runImport } = await import("../import.ts");
      await runImport(kind, paths, flags);
    });
}
