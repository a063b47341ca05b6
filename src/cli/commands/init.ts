import type { Command } from "commander";
import type { InitOptions } from "../init.ts";
import { collectValues, createFileOption, createJsonOption, createYesOption } from "../options.ts";

export function register(program: Command): void {
  const file = createFileOption().argParser((path: string) => path);
  file.description = "the file to write, or - for standard output";
  program
    .command("init")
    .description("write a starter cluster file; asks on a terminal unless the hosts are given")
    .addOption(file)
    .option("--name <name>", "the cluster's name")
    .option("--control-plane <addresses>", "control planes, separated by commas; may be repeated", collectValues)
    .option("--worker <addresses>", "workers, likewise; without any, the control planes run workloads", collectValues)
    .option("--ssh-user <user>", "the user to log in as")
    .option("--ssh-key <file>", "the private key, relative to the cluster file")
    .option("--kubernetes <version>", "the Kubernetes release")
    .option("--pod-cidr <ranges>", "the pod range, or one of each family", collectValues)
    .option("--service-cidr <ranges>", "the Service range, or one of each family", collectValues)
    .addOption(createYesOption())
    .addOption(createJsonOption())
    .action(async (options: InitOptions) => {
      const { runInit } = await import("../init.ts");
      await runInit(options);
    });
}
