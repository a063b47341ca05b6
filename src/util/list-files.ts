import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";

const MAX_ENTRY_COUNT = 100_000;

/**
 * The sorted relative paths of the files below `root`, without hidden ones. Symbolic links are followed, and each
 * directory is read once. A dangling link is listed, so that it fails only if the caller reads it.
 */
export function listFilesRecursively(root: string): { path: string; isDangling: boolean }[] {
  const files: { path: string; isDangling: boolean }[] = [];
  const visited = new Set<string>();
  const directories = [""];
  let entryCount = 0;
  for (const directory of directories) {
    const realPath = realpathSync(join(root, directory));
    if (visited.has(realPath)) continue;
    visited.add(realPath);
    const names = readdirSync(realPath).filter((name) => !name.startsWith("."));
    entryCount += names.length;
    if (entryCount > MAX_ENTRY_COUNT) throw new Error(`the directory has more than ${MAX_ENTRY_COUNT} entries`);
    for (const name of names.sort()) {
      const [path, type] = [join(directory, name), getFileType(join(realPath, name))];
      if (type === "directory") directories.push(path);
      else if (type !== "special") files.push({ path, isDangling: type === "dangling" });
    }
  }
  return files.sort((a, b) => (a.path < b.path ? -1 : 1));
}

function getFileType(path: string): "file" | "directory" | "special" | "dangling" {
  try {
    const stats = statSync(path);
    return stats.isDirectory() ? "directory" : stats.isFile() ? "file" : "special";
  } catch (error) {
    if (["ENOENT", "ELOOP", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return "dangling";
    throw error;
  }
}
