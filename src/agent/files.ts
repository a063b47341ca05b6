import { chmodSync, mkdirSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { createTemporaryFile } from "../util/atomic-write.ts";
import { HawserError } from "../util/errors.ts";

function ignoreMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

export function readText(path: string): string | undefined {
  return ignoreMissing(() => readFileSync(path, "utf8"));
}

export function readJson<T>(path: string): T | undefined {
  const text = readText(path);
  return text === undefined ? undefined : JSON.parse(text);
}

/** For data that the API or the next `up` provides again: a corrupt file is treated as missing. */
export function readJsonIfValid<T>(path: string): T | undefined {
  try {
    return readJson(path);
  } catch {
    return undefined;
  }
}

export function listDirectory(path: string): string[] {
  return ignoreMissing(() => readdirSync(path)) ?? [];
}

export function makePrivateDirectory(path: string): void {
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o700);
}

/** The temporary name is fixed, so that a power failure leaves at most one such file, which `down` recognizes. */
export function replaceAtomically(
  path: string,
  mode: number | undefined,
  write: (temporaryPath: string) => void,
): void {
  using file = createTemporaryFile(path, "draft");
  write(file.path);
  if (mode !== undefined) chmodSync(file.path, mode);
  file.commit();
}

/** `durable` flushes to disk, for content that could not be regenerated after a power failure. */
export function writeText(path: string, content: string, mode: number, { durable = false } = {}): void {
  replaceAtomically(path, mode, (temporaryPath) =>
    writeFileSync(temporaryPath, content, { mode: 0o600, flush: durable }),
  );
}

/** Throws if something other than a regular file, or a link to one, is at `path`. */
export function requireReplaceableFile(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  // A link to /dev/null masks a unit or a drop-in.
  if (!stats || stats.isFile() || realpathSync(path) === "/dev/null") return;
  throw new HawserError(`${path} exists and is not a regular file`, { fix: "Remove it, or name another path." });
}
