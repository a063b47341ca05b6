import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

/** Writes text files, keyed by their path under `root`, and their parent directories. */
export async function writeFiles(root: string, files: Record<string, string>, mode = 0o644): Promise<void> {
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await writeFile(join(root, path), content, { mode });
  }
}
