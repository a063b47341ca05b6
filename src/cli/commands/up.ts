import type { Command } from "commander";
import type { Plan } from "../../execute/describe-plan.ts";
import type { UpOptions } from "../../operations/up.ts";
import type { Requests } from "../../plan/requests.ts";
import { logDebug } from "../../util/debug.ts";
import { EXIT } from "../exit.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import {
  createFileOption,
  createJsonOption,
  createNamesOption,
  createRemoveAddonOption,
  createTolerateOption,
  createYesOption,
  type FileOptions,
  type JsonOptions,
  type RemoveAddonOptions,
  type YesOptions,
} from "../options.ts";
import { printNote, printResult } from "../output.ts";
import { requireConfirmation } from "../prompt.ts";

type Options = FileOptions & JsonOptions & YesOptions & RemoveAddonOptions & Requests;

function withRequests(command: Command): Command {
  return command
    .addOption(createFileOption())
    .addOption(createNamesOption("--limit <nodes>", "change only these nodes, separated by commas"))
    .addOption(
      createNamesOption(
        "--remove <node>",
        "take this node out of the cluster and wipe it; it must be absent from the file",
      ),
    )
    .addOption(createNamesOption("--replace <node>", "replace this node with a rebuilt host, with its new host key"))
    .addOption(createRemoveAddonOption())
    .option("--stage-only", "only stage binaries and images on the hosts")
    .addOption(createJsonOption());
}

function getRequests({
  limit,
  remove,
  removeAddon,
  replace,
  stageOnly,
  renewCertificates,
  tolerate,
}: Options): Requests {
  return { limit, remove, removeAddons: removeAddon, replace, stageOnly, renewCertificates, tolerate };
}

export function register(program: Command): void {
  withRequests(program.command("plan").description("show what `up` would change, drain and restart; writes nothing"))
    .option("--full", "list every change, with the whole of each new file and object")
    .option("--exit-code", "exit with 3 when there are changes")
    .action(runPlan);
  withRequests(program.command("up").description("create, repair, scale or upgrade the cluster to match the file"))
    .addOption(createTolerateOption())
    .addOption(createYesOption())
    .action(runUp);
}

function formatNotReady({ notReady }: Plan): string {
  return notReady.length > 0 ? ` Not Ready: ${notReady.join(", ")}. \`hawser check\` looks for the cause.` : "";
}

async function runPlan(options: Options & { full?: boolean; exitCode?: boolean }): Promise<void> {
  const [spec, cluster, { formatPlan, printCaveats }] = await Promise.all([
    loadSpecFromOptions(options),
    import("../../operations/up.ts"),
    import("../changes.ts"),
  ]);
  const result = await cluster.plan(spec, { ...getRequests(options), signal: createInterruptSignal() });
  printCaveats(result);
  printResult(options, result, ({ changes }) =>
    changes.length > 0 ? formatPlan(changes, options) : `No changes.${formatNotReady(result)}`,
  );
  if (options.exitCode && result.changes.length > 0) process.exitCode = EXIT.changesPending;
}

export async function runUp(options: Options): Promise<void> {
  const [spec, { up }, { formatChanges, formatSummary, printCaveats }, { withProgress }] = await Promise.all([
    loadSpecFromOptions(options),
    import("../../operations/up.ts"),
    import("../changes.ts"),
    import("../progress.ts"),
  ]);
  const approve: UpOptions["approve"] = async (plan) => {
    printCaveats(plan);
    logDebug(`planned changes:\n${formatChanges(plan.changes, { diffs: "none" })}`);
    if (!plan.disruptive || options.yes) return;
    printNote(formatSummary(plan.changes));
    await requireConfirmation("This restarts, evicts or deletes what is in service. Go ahead?", options);
  };
  const result = await withProgress((onEvent) =>
    up(spec, { ...getRequests(options), signal: createInterruptSignal(), onEvent, approve }),
  );
  printResult(options, result, ({ changes, skipped }) => {
    if (options.stageOnly) return "The hosts are staged.";
    const outcome = changes.length > 0 ? `is up: ${changes.length} changes made` : "needs no change";
    return `Cluster ${spec.name} ${outcome}${skipped.length > 0 ? `, except on ${skipped.map(({ node }) => node).join(", ")}` : ""}.${changes.length > 0 ? "" : formatNotReady(result)}`;
  });
}
