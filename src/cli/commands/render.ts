import type { Command } from "commander";
import { UsageError } from "../../util/errors.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions, parseOutputPath } from "../options.ts";
import { print, printNote } from "../output.ts";

export function register(program: Command): void {
  program
    .command("render")
    .description("print the host files, objects and flows, without secrets; contacts no host")
    .addOption(createFileOption())
    .option("-o, --output <directory>", "write them to a directory, for review or GitOps", parseOutputPath)
    .option("--expand", "download charts and manifests, and show their objects too")
    .addOption(createJsonOption())
    .action(async (options: FileOptions & JsonOptions & { output?: string; expand?: boolean }) => {
      const [spec, { render, renderExpanded }] = await Promise.all([
        loadSpecFromOptions(options),
        import("../../operations/render.ts"),
      ]);
      const rendering = options.expand ? await renderExpanded(spec, { signal: createInterruptSignal() }) : render(spec);
      if (!options.output) return print(JSON.stringify(rendering, null, 2));
      const { getOmittedFields } = await import("../../spec/defaults.ts");
      if (spec.nodes.some(({ os }) => os === "windows") && "kubernetes.version" in getOmittedFields(spec)) {
        throw new UsageError(
          "A Windows worker's script must install the cluster's release, and kubernetes.version is not set.",
          {
            fix: "Set it to the version that `hawser status` shows.",
          },
        );
      }
      const { writeRendering } = await import("../../operations/render-directory.ts");
      printNote(`Wrote ${writeRendering(rendering, options.output)} files to ${options.output}.`);
    });
}
