import { type Command, Option } from "commander";
import type { FirewallOptions } from "../../operations/firewall.ts";
import type { Spec } from "../../spec/index.ts";
import { UsageError } from "../../util/errors.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import {
  createFileOption,
  createJsonOption,
  createNamesOption,
  type FileOptions,
  type JsonOptions,
} from "../options.ts";
import { printNote, printResult } from "../output.ts";

interface Options extends FileOptions, JsonOptions, Pick<FirewallOptions, "only" | "remove"> {
  nft?: string;
  plan?: boolean;
  apply?: boolean;
}

export function register(program: Command): void {
  program
    .command("firewall")
    .description("print or apply only the host firewall and the AWS security groups")
    .addOption(createFileOption())
    .addOption(new Option("--nft <node>", "print this node's nftables ruleset").conflicts(["plan", "apply"]))
    .addOption(new Option("--plan", "show what --apply would change").conflicts("apply"))
    .option("--apply", "apply the rules")
    .addOption(new Option("--only <part>", "plan or apply only this part").choices(["hosts", "aws"]))
    .addOption(createNamesOption("--remove <node>", "detach the security groups from this former node's instance"))
    .addOption(createJsonOption())
    .action(async (options: Options) => {
      const isPlanOrApply = options.plan || options.apply;
      if (!isPlanOrApply && (options.only || options.remove))
        throw new UsageError("--only and --remove go with --plan or --apply.");
      const spec = await loadSpecFromOptions(options);
      if (options.only === "aws" && !spec.aws) throw new UsageError("The file has no `aws` section.");
      await (isPlanOrApply ? runApply : printRules)(spec, options);
    });
}

async function printRules(spec: Spec, options: Options): Promise<void> {
  const [{ firewallRules }, { formatFirewall }] = await Promise.all([
    import("../../operations/firewall.ts"),
    import("../firewall-text.ts"),
  ]);
  const { rulesetOf, ...rules } = firewallRules(spec);
  if (options.nft === undefined) printResult(options, rules, formatFirewall);
  else printResult(options, { ruleset: rulesetOf(options.nft) }, ({ ruleset }) => ruleset);
}

async function runApply(spec: Spec, options: Options): Promise<void> {
  const [{ applyFirewall }, { formatChanges }, { withProgress }] = await Promise.all([
    import("../../operations/firewall.ts"),
    import("../changes.ts"),
    import("../progress.ts"),
  ]);
  const { only, remove, plan: dryRun } = options;
  const result = await withProgress((onEvent) =>
    applyFirewall(spec, { only, remove, dryRun, signal: createInterruptSignal(), onEvent }),
  );
  for (const text of result.notes) printNote(text);
  printResult(
    options,
    result,
    ({ changes }) => formatChanges(changes, { diffs: dryRun ? "changed" : "none" }) || "No changes.",
  );
}
