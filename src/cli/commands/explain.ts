import type { Command } from "commander";
import { createJsonOption, type JsonOptions } from "../options.ts";
import { printResult } from "../output.ts";

export function register(program: Command): void {
  program
    .command("explain")
    .description("describe a field of the cluster file: its type, default, meaning and an example")
    .argument("[field]", "a path such as network.mtu or nodes.roles; without one, the top-level fields")
    .addOption(createJsonOption())
    .action(async (path: string | undefined, options: JsonOptions) => {
      const { explainField, formatField, formatList, formatSections } = await import("../../spec/docs/explain.ts");
      if (path) printResult(options, explainField(path), formatField);
      else printResult(options, formatSections(), (fields) => `Fields of cluster.yaml:\n${formatList(fields)}`);
    });
}
