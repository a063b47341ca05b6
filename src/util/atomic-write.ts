import { randomBytes } from "node:crypto";
import { mkdirSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";

export interface TemporaryFile extends Disposable {
  path: string;
  /** Replaces the destination atomically. Without this call, disposal deletes the file. */
  commit(): void;
}

/** Returns an unused path beside `destination`. Its leading dot hides it from the kubelet. */
export function createTemporaryFile(destination: string, suffix: string): TemporaryFile {
  const path = join(dirname(destination), `.${basename(destination)}.${suffix}`);
  const remove = (): void => rmSync(path, { force: true });
  mkdirSync(dirname(path), { recursive: true });
  remove();
  return { path, commit: () => renameSync(path, destination), [Symbol.dispose]: remove };
}

/** Replaces `path` only if `write` succeeds. Concurrent writers each get their own temporary file. */
export async function writeAtomically<T>(path: string, write: (temporaryPath: string) => Promise<T>): Promise<T> {
  using file = createTemporaryFile(path, `partial-${randomBytes(4).toString("hex")}`);
  const result = await write(file.path);
  file.commit();
  return result;
}
