import type { Command } from "commander";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions, parseOutputPath } from "../options.ts";
import { printNote, printResult } from "../output.ts";

export function register(program: Command): void {
  program
    .command("support-bundle")
    .description("save the redacted logs and state of all hosts in one archive")
    .addOption(createFileOption())
    .option(
      "-o, --output <file>",
      "a new .tar.gz file (default: named after the cluster and the time)",
      parseOutputPath,
    )
    .addOption(createJsonOption())
    .action(async (options: FileOptions & JsonOptions & { output?: string }) => {
      const [spec, { supportBundle }] = await Promise.all([
        loadSpecFromOptions(options),
        import("../../operations/support-bundle/index.ts"),
      ]);
      const result = await supportBundle(spec, { output: options.output, signal: createInterruptSignal() });
      for (const text of result.missing) printNote(`Not collected: ${text}`);
      printResult(options, result, ({ path }) => path);
    });
}
