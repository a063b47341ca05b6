import type { Command } from "commander";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import {
  createFileOption,
  createJsonOption,
  createYesOption,
  type FileOptions,
  type JsonOptions,
  type YesOptions,
} from "../options.ts";
import { printResult } from "../output.ts";
import { requireConfirmation } from "../prompt.ts";

export function register(program: Command): void {
  program
    .command("down")
    .description("remove the cluster from its hosts; volume data and backups stay")
    .argument("<name>", "the cluster's name")
    .addOption(createFileOption())
    .option("--no-snapshot", "do not save a last snapshot on a control plane")
    .option("--only-aws", "remove just the security groups, as when the instances have been terminated")
    .addOption(createJsonOption())
    .addOption(createYesOption())
    .action(
      async (
        name: string,
        options: FileOptions & JsonOptions & YesOptions & { snapshot: boolean; onlyAws?: boolean },
      ) => {
        const [spec, { down }, { withProgress }] = await Promise.all([
          loadSpecFromOptions(options),
          import("../../operations/down.ts"),
          import("../progress.ts"),
        ]);
        const approve = async ({ changes }: { changes: unknown[] }): Promise<void> => {
          const subject = options.onlyAws
            ? `the security groups of ${name}`
            : `the cluster ${name}, with all its pods and objects`;
          if (changes.length > 0) await requireConfirmation(`Remove ${subject}?`, options);
        };
        const result = await withProgress((onEvent) =>
          down(spec, {
            name,
            snapshot: options.snapshot,
            onlyAws: options.onlyAws,
            signal: createInterruptSignal(),
            onEvent,
            approve,
          }),
        );
        printResult(options, result, ({ changes }) =>
          options.onlyAws
            ? `AWS holds no security group of ${name}.`
            : changes.length > 0
              ? `Cluster ${name} was removed.`
              : "The hosts have no Hawser-managed state.",
        );
      },
    );
}
