import { InvalidArgumentError, Option } from "commander";
import { CAUSES } from "../diagnostics/causes.ts";

export interface FileOptions {
  file: string | string[];
}
export interface JsonOptions {
  json?: boolean;
}
export interface YesOptions {
  yes?: boolean;
}

export function createFileOption(): Option {
  return new Option("-f, --file <file>", "the cluster file, or - for standard input; a further one is merged over it")
    .default("cluster.yaml")
    .argParser((path: string, previous: string | string[]) => (Array.isArray(previous) ? [...previous, path] : [path]));
}

export function createJsonOption(): Option {
  return new Option("--json", "print the result as JSON");
}

export function createYesOption(): Option {
  return new Option("-y, --yes", "proceed without confirmation");
}

/** Can be repeated, or given a list with commas. */
export function createNamesOption(flags: string, description: string): Option {
  return new Option(flags, description).argParser((text: string, previous: string[] = []) => [
    ...previous,
    ...text.split(","),
  ]);
}

/** For an option that may be repeated. */
export function collectValues(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

/** The items of a repeated option whose values may themselves be lists. */
export function splitLists(values: string[]): string[] {
  return values.flatMap((value) => value.split(/[,\s]+/)).filter(Boolean);
}

export function createTolerateOption(): Option {
  return new Option("--tolerate <cause...>", "continue despite findings of this cause").choices(CAUSES);
}

export interface RemoveAddonOptions {
  removeAddon?: string[];
}

export function createRemoveAddonOption(): Option {
  return createNamesOption("--remove-addon <name>", "delete this add-on's objects; it must be absent from the file");
}

/** Elsewhere `-` means standard output, so a file of that name, which may hold the cluster's keys, would go unnoticed. */
export function parseOutputPath(path: string): string {
  if (path === "-") throw new InvalidArgumentError("This command cannot write to standard output. Name a path.");
  return path;
}

export function parseCount(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Expected a non-negative integer.");
  return Number(text);
}
