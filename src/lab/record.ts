import { existsSync, realpathSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../util/errors.ts";
import { DEFAULT_DIR } from "./defaults.ts";
import { describeLab, getLabPaths, type Lab, type LabPaths, recordSchema } from "./layout.ts";
import { requireRoot } from "./system.ts";

/** One directory is one lab, however its path is spelt and whether or not it still exists. */
export function locateLab(dir: string = DEFAULT_DIR): LabPaths {
  const resolveRealPath = (path: string): string =>
    existsSync(path) ? realpathSync(path) : join(resolveRealPath(dirname(path)), basename(path));
  return getLabPaths(resolveRealPath(resolve(dir)));
}

/** The lab that the directory's record describes. Returns undefined if lab.json does not match the schema. */
export async function readLab(paths: LabPaths): Promise<Lab | undefined> {
  if (!existsSync(paths.recordFile)) return undefined;
  const text = await readFile(paths.recordFile, "utf8");
  try {
    return describeLab(paths, recordSchema.parse(JSON.parse(text)));
  } catch {
    return undefined;
  }
}

export async function openLab(dir?: string): Promise<Lab> {
  requireRoot();
  const paths = locateLab(dir);
  const lab = await readLab(paths);
  if (lab) return lab;
  throw new UsageError(`There is no lab in ${paths.dir}.`, { fix: "Make one with `hawser lab up`, or give --dir." });
}
