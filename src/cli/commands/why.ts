import { type Command, Option } from "commander";
import { EXIT } from "../exit.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createFileOption, createJsonOption, type FileOptions, type JsonOptions } from "../options.ts";
import { printResult } from "../output.ts";

interface Options extends FileOptions, JsonOptions {
  kubeconfig?: string;
  manifests?: string;
  namespace?: string;
  ipv6?: boolean;
}

export function register(program: Command): void {
  program
    .command("why")
    .description("say whether NetworkPolicy allows a connection, and by which policy")
    .argument("<from>", "NAMESPACE/POD, NAMESPACE/WORKLOAD, node:NAME or an address")
    .argument("<to>", "the same, or service:NAMESPACE/NAME")
    .argument("<port>", "a number or a port's name, such as 443, 53/udp or http")
    .addOption(createFileOption())
    .addOption(new Option("--kubeconfig <file>", "query any cluster, without a cluster file").conflicts("file"))
    .addOption(
      new Option("--manifests <path>", "read a directory or file of manifests").conflicts(["file", "kubeconfig"]),
    )
    .option("-n, --namespace <name>", "the default namespace for names and manifests")
    .option("-6, --ipv6", "evaluate the IPv6 connection between dual-stack endpoints")
    .addOption(createJsonOption())
    .action(async (from: string, to: string, port: string, options: Options) => {
      const { kubeconfig, manifests, namespace, ipv6 } = options;
      const [{ why }, { formatAnswer }] = await Promise.all([
        import("../../operations/why/index.ts"),
        import("../why-text.ts"),
      ]);
      const source =
        manifests !== undefined
          ? { manifests }
          : kubeconfig !== undefined
            ? { kubeconfig }
            : { spec: await loadSpecFromOptions(options) };
      const family = ipv6 ? 6 : undefined;
      const answer = await why(source, from, to, port, { namespace, family, signal: createInterruptSignal() });
      printResult(options, answer, formatAnswer);
      process.exitCode = { allowed: EXIT.ok, denied: EXIT.failure, uncertain: EXIT.uncertain }[answer.verdict];
    });
}
