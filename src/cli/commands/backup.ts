import type { Command } from "commander";
import type { RestoreOptions } from "../../operations/restore.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import {
  createFileOption,
  createJsonOption,
  createNamesOption,
  createRemoveAddonOption,
  createTolerateOption,
  createYesOption,
  type FileOptions,
  type JsonOptions,
  parseOutputPath,
  type RemoveAddonOptions,
  type YesOptions,
} from "../options.ts";
import { printNote, printResult } from "../output.ts";
import { requireConfirmation } from "../prompt.ts";
import { runUp } from "./up.ts";

type Options = FileOptions & JsonOptions & YesOptions;

export function register(program: Command): void {
  const addCommand = (parent: Command, name: string, description: string): Command =>
    parent.command(name).description(description).addOption(createFileOption()).addOption(createJsonOption());

  addCommand(program, "backup", "save the etcd data and the cluster PKI to a local file")
    .option("-o, --output <file>", "the output file (default: named after the cluster and the time)", parseOutputPath)
    .action(async (options: Options & { output?: string }) => {
      const [spec, { backup }] = await Promise.all([
        loadSpecFromOptions(options),
        import("../../operations/backup.ts"),
      ]);
      printResult(
        options,
        await backup(spec, {
          output: options.output,
          signal: createInterruptSignal(),
          onEvent: (event) => event.type === "note" && printNote(event.message),
        }),
        ({ path }) => path,
      );
    });

  addCommand(program, "restore", "restore a backup to the control planes, on the same or new hosts")
    .argument("<archive>")
    .addOption(createNamesOption("--destroyed <nodes>", "nodes whose hosts are permanently lost or were rebuilt"))
    .addOption(createRemoveAddonOption())
    .addOption(createTolerateOption())
    .addOption(createYesOption())
    .action(
      async (
        archive: string,
        options: Options & RemoveAddonOptions & Pick<RestoreOptions, "destroyed" | "tolerate">,
      ) => {
        const [spec, { restore }, { withProgress }] = await Promise.all([
          loadSpecFromOptions(options),
          import("../../operations/restore.ts"),
          import("../progress.ts"),
        ]);
        const approve = ({ takenAt }: { takenAt: string }): Promise<void> =>
          requireConfirmation(`Take the cluster ${spec.name} back to ${takenAt}?`, options);
        const { destroyed, tolerate, removeAddon: removeAddons } = options;
        const result = await withProgress((onEvent) =>
          restore(spec, {
            archive,
            destroyed,
            tolerate,
            removeAddons,
            approve,
            onEvent,
            signal: createInterruptSignal(),
          }),
        );
        printResult(options, result, () => `Cluster ${spec.name} is restored.`);
      },
    );

  addCommand(
    program.command("certs").description("the cluster's certificates"),
    "renew",
    "reissue every certificate, one node at a time",
  )
    .addOption(createYesOption())
    .action((options: Options) => runUp({ ...options, renewCertificates: true }));
}
