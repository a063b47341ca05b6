import { type Command, Option } from "commander";
import type { NodeOutput } from "../../operations/exec.ts";
import type { Role } from "../../spec/index.ts";
import { formatErrorDetail, withFixes } from "../errors.ts";
import { EXIT } from "../exit.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import {
  createFileOption,
  createJsonOption,
  createNamesOption,
  type FileOptions,
  type JsonOptions,
  parseCount,
} from "../options.ts";
import { print, printNote, printResult } from "../output.ts";

interface Options extends FileOptions, JsonOptions {
  nodes?: string[];
  role?: Role;
  timeout?: number;
  concurrency?: number;
}

export function register(program: Command): void {
  program
    .command("exec")
    .description("run a command as root on the hosts, without a shell")
    .usage("[options] -- <command...>")
    .argument("<command...>")
    .addOption(createFileOption())
    .addOption(createNamesOption("--nodes <nodes>", "only on these nodes, separated by commas"))
    .addOption(new Option("--role <role>", "only on nodes with this role").choices(["control-plane", "worker"]))
    .option("--timeout <seconds>", "kill the command after this time (default: 300)", parseCount)
    .option("--concurrency <count>", "how many nodes run it at a time (default: all)", parseCount)
    .addOption(createJsonOption())
    .action(runExec);
}

async function runExec(command: string[], options: Options): Promise<void> {
  const [spec, { exec }] = await Promise.all([loadSpecFromOptions(options), import("../../operations/exec.ts")]);
  const { nodes, role, timeout: timeoutSeconds, concurrency } = options;
  const onResult = options.json ? undefined : printOutput;
  const signal = createInterruptSignal();
  const result = await exec(spec, command, { nodes, role, timeoutSeconds, concurrency, onResult, signal });
  for (const error of result.errors) printNote(formatErrorDetail(error));
  printResult(options, { ...result, errors: withFixes(result.errors) }, () => "");
  if (!result.ok) process.exitCode = EXIT.failure;
}

function printOutput({ node, stdout, stderr, isTruncated }: NodeOutput): void {
  const prefixLines = (text: string): string =>
    text &&
    `${text
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => `${node}: ${line}`)
      .join("\n")}\n`;
  print(prefixLines(stdout));
  // Not as a note, which would be logged.
  process.stderr.write(prefixLines(stderr));
  if (isTruncated) printNote(`${node}: the output was too long, so only its end is shown`);
}
