import { type Command, Option } from "commander";
import type { Arch } from "../../artifacts/types.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions, parseOutputPath } from "../options.ts";
import { printNote, printResult } from "../output.ts";

export function register(program: Command): void {
  program
    .command("bundle")
    .description("make one archive from which the cluster installs with no network")
    .addOption(createFileOption())
    .requiredOption("-o, --output <file>", "the archive to write", parseOutputPath)
    .addOption(
      new Option("--arch <arch...>", "the hosts' architectures").choices(["amd64", "arm64"]).default(["amd64"]),
    )
    .addOption(createJsonOption())
    .action(async (options: FileOptions & JsonOptions & { output: string; arch: Arch[] }) => {
      const spec = await loadSpecFromOptions(options);
      const { makeBundle } = await import("../../operations/make-bundle.ts");
      const bundle = await makeBundle(spec, options.output, {
        arch: options.arch,
        signal: createInterruptSignal(),
        report: printNote,
      });
      printResult(options, bundle, ({ path, files, images }) => {
        const mebibytes = Math.ceil([...files, ...images].reduce((sum, { size }) => sum + size, 0) / 2 ** 20);
        return `Wrote ${path}: ${files.length} files and ${images.length} images, ${mebibytes} MiB. Name it in artifacts.bundle.`;
      });
    });
}
