/** Finds the log lines that explain why a unit or a static pod does not run. */

import { statSync } from "node:fs";
import { join } from "node:path";
import { maxBy } from "es-toolkit";
import { UNITS } from "../protocol/paths.ts";
import { formatLogExcerpt } from "../util/log-excerpt.ts";
import { runCommand, splitLines } from "./command.ts";
import { listDirectory } from "./files.ts";

export const POD_LOG_DIRECTORY = "/var/log/pods";
/** Enough to reach past the usage text that follows a rejected flag. */
const TAIL_LINE_COUNT = 1000;

async function readJournal(unit: string): Promise<string[]> {
  const args = ["--unit", unit, `--lines=${TAIL_LINE_COUNT}`, "--since=-10min", "--output=cat", "--no-pager"];
  return splitLines(await runCommand("journalctl", args).catch(() => ""));
}

export async function explainUnitFailure(unit: string): Promise<string> {
  return formatLogExcerpt(await readJournal(unit));
}

/** The kubelet starts one file for each run of a container. */
export function listContainerLogs(container: string): string[] {
  return listDirectory(POD_LOG_DIRECTORY)
    .filter((pod) => pod.startsWith("kube-system_"))
    .map((pod) => join(POD_LOG_DIRECTORY, pod, container))
    .flatMap((directory) => listDirectory(directory).map((name) => join(directory, name)))
    .filter((path) => path.endsWith(".log"));
}

/** From the container's newest log or, if that is empty, from what the kubelet logged about it. */
export async function explainContainerFailure(container: string): Promise<string> {
  const newest = maxBy(listContainerLogs(container), (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  const log = newest ? await runCommand("tail", [`--lines=${TAIL_LINE_COUNT}`, newest]).catch(() => "") : "";
  if (log) return formatLogExcerpt(splitLines(log).map((line) => line.replace(/^\S+ std(out|err) [FP] /, "")));
  const journal = await readJournal(UNITS.kubelet);
  const startError = journal.findLast(
    (line) => line.includes("Error syncing pod") && line.includes(container) && !line.includes("CrashLoopBackOff"),
  );
  return formatLogExcerpt(startError ? [startError] : journal);
}
