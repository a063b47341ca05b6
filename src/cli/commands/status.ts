import type { Command } from "commander";
import { EXIT } from "../exit.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions } from "../options.ts";
import { print, printNote, printResult } from "../output.ts";

export function register(program: Command): void {
  program
    .command("status")
    .description("show nodes, versions, expiries, health problems, and who applied what")
    .addOption(createFileOption())
    .option("--certificates", "list every certificate, not only each node's first to expire")
    .option("--exit-code", "exit with 1 if there is any problem")
    .option("--spec", "print the applied spec, as a cluster file")
    .addOption(createJsonOption())
    .action(
      async (options: FileOptions & JsonOptions & { certificates?: boolean; spec?: boolean; exitCode?: boolean }) => {
        const [spec, { status }, text] = await Promise.all([
          loadSpecFromOptions(options),
          import("../../operations/status.ts"),
          import("../status-text.ts"),
        ]);
        const result = await status(spec, { signal: createInterruptSignal() });
        if (options.spec && result.applied?.complete === false)
          printNote("The run that applied this file did not finish. It may have failed because of a setting in it.");
        if (options.spec) printResult(options, result.applied?.spec, text.formatSpec);
        else printResult(options, result, () => text.formatStatus(result, options));
        if (options.exitCode ? !result.ok : !result.etcdIntact && !options.spec) process.exitCode = EXIT.failure;
      },
    );

  program
    .command("kubeconfig")
    .description("print an administrator's kubeconfig")
    .addOption(createFileOption())
    .option("--server <url>", "where this machine reaches the API, if not at the endpoint or a control plane")
    .option("-o, --output <file>", "write it to this file, readable only by you")
    .addOption(createJsonOption())
    .action(async (options: FileOptions & JsonOptions & { server?: string; output?: string }) => {
      const [spec, { kubeconfig, writeKubeconfig }, { parse }] = await Promise.all([
        loadSpecFromOptions(options),
        import("../../operations/kubeconfig.ts"),
        import("yaml"),
      ]);
      const yaml = await kubeconfig(spec, {
        server: options.server,
        signal: createInterruptSignal(),
        onEvent: (event) => event.type === "note" && printNote(event.message),
      });
      const text = options.json ? JSON.stringify(parse(yaml), null, 2) : yaml;
      if (options.output && options.output !== "-") writeKubeconfig(options.output, spec, text);
      else print(text);
    });
}
