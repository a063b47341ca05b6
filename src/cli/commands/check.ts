import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { getErrorMessage, UsageError } from "../../util/errors.ts";
import { EXIT } from "../exit.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions } from "../options.ts";
import { printResult } from "../output.ts";

interface Options extends FileOptions, JsonOptions {
  kubeconfig?: string;
  hostAccess?: boolean;
  bundle?: string;
  report?: string;
  junit?: string;
  image?: string;
  timeout?: number;
}

export function register(program: Command): void {
  program
    .command("check")
    .description("probe the real network, on unprovisioned hosts or a running cluster, and name each fault's cause")
    .addOption(createFileOption())
    .addOption(
      new Option("--kubeconfig <file>", "check any cluster through its API alone, without SSH").conflicts("file"),
    )
    .option("--host-access", "with --kubeconfig: also inspect and probe the hosts, through privileged pods")
    .option("--bundle <file>", "with --host-access: a bundle with Node.js, for hosts that cannot download it")
    .option("--report <file>", "also write a self-contained HTML page")
    .option("--junit <file>", "also write JUnit XML, for CI")
    .option("--image <image>", "a BusyBox image for the probe pods")
    .option("--timeout <seconds>", "the timeout of each probe (default: 3)", parseSeconds)
    .addOption(createJsonOption())
    .action(runCheck);
}

function parseSeconds(text: string): number {
  if (Number(text) >= 1 && Number(text) <= 30) return Number(text);
  throw new InvalidArgumentError("Specify a number from 1 to 30.");
}

/** Called before probing, so that an invalid `path` fails early. */
function requireWritable(flag: string, path: string, inputs: (string | undefined)[]): void {
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing?.isDirectory() || path === "") throw new Error("the path is a directory");
    if (inputs.some((input) => input && resolve(input) === resolve(path)))
      throw new Error("the path is already used by another option");
    accessSync(existing ? path : dirname(path), constants.W_OK);
  } catch (error) {
    throw new UsageError(`${flag} ${path} cannot be written: ${getErrorMessage(error)}`, {
      fix: "Specify another path.",
    });
  }
}

async function runCheck(options: Options): Promise<void> {
  const { file, kubeconfig, hostAccess, bundle, report: htmlPath, junit } = options;
  if (hostAccess && kubeconfig === undefined)
    throw new UsageError("--host-access requires --kubeconfig.", {
      fix: "With a cluster file, hosts are reached by SSH.",
    });
  if (bundle !== undefined && !hostAccess)
    throw new UsageError("--bundle requires --host-access.", { fix: "In a cluster file, set artifacts.bundle." });
  if (htmlPath !== undefined) requireWritable("--report", htmlPath, [file, kubeconfig, bundle].flat());
  if (junit !== undefined) requireWritable("--junit", junit, [file, kubeconfig, bundle, htmlPath].flat());
  const [reports, { withProgress }] = await Promise.all([
    import("../../diagnostics/index.ts"),
    import("../progress.ts"),
  ]);
  const target = kubeconfig ?? (await loadSpecFromOptions(options));
  const report = await withProgress(async (onEvent) => {
    const settings = {
      image: options.image,
      timeoutSeconds: options.timeout,
      signal: createInterruptSignal(),
      onEvent,
    };
    if (typeof target !== "string") return (await import("../../operations/check.ts")).check(target, settings);
    const { checkKubeconfig } = await import("../../operations/check-kubeconfig.ts");
    return checkKubeconfig(target, { ...settings, hostAccess, bundle });
  });
  const { isTTY, columns } = process.stdout;
  printResult(options, report, () =>
    reports.formatReport(report, { columns: columns || undefined, color: isTTY && process.stdout.hasColors() }),
  );
  if (htmlPath) writeFileSync(htmlPath, reports.reportAsHtml(report));
  if (junit) writeFileSync(junit, reports.reportAsJunit(report));
  if (!report.ok) process.exitCode = EXIT.failure;
}
