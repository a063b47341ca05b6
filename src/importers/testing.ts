import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parse } from "yaml";
import { type ImportKind, type ImportOptions, type ImportResult, importCluster } from "./index.ts";

export const FIXTURES = join(import.meta.dirname, "fixtures");

export function readFixture(name: string): string {
  return readFileSync(join(FIXTURES, name), "utf8");
}

export interface Imported extends ImportResult {
  cluster: Record<string, unknown>;
  /** Each note on one line. */
  stderr: string[];
}

export function parseImportResult(result: ImportResult): Imported {
  const stderr = result.notes.map(({ setting, message }) => `${setting}: ${message}`);
  return {
    ...result,
    stderr,
    get cluster() {
      return parse(result.yaml);
    },
  };
}

/** Imports one file's content, or a directory of files by their paths. */
export async function importFixture(
  kind: ImportKind,
  input: string | Buffer | Record<string, string>,
  options?: ImportOptions,
): Promise<Imported> {
  const directory = mkdtempSync(join(tmpdir(), "hawser-import-"));
  const isFile = typeof input === "string" || Buffer.isBuffer(input);
  try {
    for (const [name, content] of Object.entries(isFile ? { input } : input)) {
      mkdirSync(dirname(join(directory, name)), { recursive: true });
      writeFileSync(join(directory, name), content);
    }
    return parseImportResult(await importCluster(kind, isFile ? join(directory, "input") : directory, options));
  } finally {
    rmSync(directory, { recursive: true });
  }
}
