import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { create, WriteEntry } from "tar";
import { writeAtomically } from "../util/atomic-write.ts";

export type TarEntry = { name: string; text: string } | { name: string; path: string };

/** Writes a reproducible tar directly from files at other paths, with no staging copy. */
export function writeTar(path: string, entries: readonly TarEntry[]): Promise<void> {
  return writeAtomically(path, (file) => create({ file, strict: true }, [openEntries(entries)]));
}

async function* openEntries(entries: readonly TarEntry[]): AsyncGenerator<WriteEntry> {
  for (const entry of entries) {
    const header = { path: entry.name, mode: 0o644, uid: 0, gid: 0, mtime: new Date(0) };
    if ("text" in entry) yield new WriteEntry(header, entry.text);
    else {
      const { size } = await stat(entry.path);
      yield new WriteEntry({ ...header, size }, createReadStream(entry.path, { highWaterMark: 1 << 20 }));
    }
  }
}
