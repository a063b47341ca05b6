import type { Command } from "commander";
import { formatProblem, InvalidSpecError } from "../../spec/problem.ts";
import { withFixes } from "../errors.ts";
import { EXIT } from "../exit.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions } from "../options.ts";
import { print } from "../output.ts";

export function register(program: Command): void {
  program
    .command("validate")
    .description("report every problem in the cluster file; contacts nothing")
    .addOption(createFileOption())
    .addOption(createJsonOption())
    .action(async (options: FileOptions & JsonOptions) => {
      const { validateFile } = await import("../../operations/load-spec.ts");
      const { ok, problems, spec } = await validateFile(options.file);
      const errorCount = problems.filter(({ severity }) => severity === "error").length;
      const summary = spec
        ? `Cluster ${spec.name} is valid: ${formatCount(spec.nodes.length, "node")}, Kubernetes ${spec.kubernetes.version}.`
        : `${formatCount(errorCount, "error")}.`;
      const errors = ok ? undefined : withFixes(new InvalidSpecError(problems).details ?? []);
      print(
        options.json
          ? JSON.stringify({ ok, problems, errors }, null, 2)
          : [...problems.map(formatProblem), summary].join("\n"),
      );
      if (!ok) process.exitCode = EXIT.usage;
    });
}

function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
