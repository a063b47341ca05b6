import { writeFile } from "node:fs/promises";
import { uniq } from "es-toolkit";
import { type ImportKind, type ImportNote, importCluster } from "../importers/index.ts";
import { formatProblem } from "../spec/index.ts";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import { type JsonOptions, splitLists } from "./options.ts";
import { printNote, printResult } from "./output.ts";

export interface ImportFlags extends JsonOptions {
  name?: string;
  controlPlane?: string[];
  worker?: string[];
  sshUser?: string;
  sshKey?: string;
  saveAddons?: string;
}

export async function runImport(kind: ImportKind, paths: string[], flags: ImportFlags): Promise<void> {
  const { addons, ...result } = await importCluster(kind, paths, {
    ...flags,
    controlPlanes: splitLists(flags.controlPlane ?? []),
    workers: splitLists(flags.worker ?? []),
    addonsFile: flags.saveAddons,
  });
  if (flags.saveAddons && addons) {
    await writeFile(flags.saveAddons, addons, { flag: "wx", mode: 0o600 }).catch((error: unknown) => {
      throw new UsageError(`Cannot write ${flags.saveAddons}: ${getErrorMessage(error)}`, { fix: "Name a new file." });
    });
  }
  printResult(flags, result, ({ yaml }) => yaml);
  for (const line of formatNotes(result.notes)) printNote(line);
  if (!result.ok) printNote("\nThe result is not yet a valid cluster.yaml:");
  else if (result.problems.length > 0) printNote("\nThe result is valid, with warnings:");
  for (const problem of result.problems) printNote(formatProblem(problem));
}

/** One line for each file and message, however many settings or hosts share it. */
export function formatNotes(notes: ImportNote[]): string[] {
  const groups = Map.groupBy(notes, ({ file, setting, message }) => JSON.stringify([file, setting === "", message]));
  return [...groups.values()].map((group) => {
    const [{ file, line, message }] = group as [ImportNote];
    const names = uniq(
      group.map(({ setting }) => (group.length > 5 ? setting.replace(/^nodes\[\d+\]\./, "nodes[].") : setting)),
    );
    const location = [file, group.length === 1 && line].filter(Boolean).join(":");
    return [location, names.join(", "), message].filter(Boolean).join(": ");
  });
}
