import { existsSync, renameSync } from "node:fs";
import { PATHS } from "../protocol/paths.ts";
import { listDirectory } from "./files.ts";

/** The container runtime ignores files with this suffix. */
const DISABLED_SUFFIX = ".hawser-disabled";

export function listCniFiles(): string[] {
  return listDirectory(PATHS.cniConfig).map((name) => `${PATHS.cniConfig}/${name}`);
}

export function disableCniFiles(paths: string[]): void {
  for (const path of paths.filter(existsSync)) renameSync(path, path + DISABLED_SUFFIX);
}

/** Restores the original file names, unless a file with that name has been created again. */
export function restoreCniFiles(): void {
  for (const path of listCniFiles().filter((path) => path.endsWith(DISABLED_SUFFIX))) {
    const original = path.slice(0, -DISABLED_SUFFIX.length);
    if (!existsSync(original)) renameSync(path, original);
  }
}
