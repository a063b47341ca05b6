import { existsSync, lstatSync, readdirSync, readFileSync, realpathSync, rmdirSync, unlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { splitLines } from "./command.ts";
import { listDirectory } from "./files.ts";

/** Every mount point, in the order of mounting. */
export function listMountPoints(): string[] {
  const decodeOctalEscapes = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  return splitLines(readFileSync("/proc/self/mountinfo", "utf8")).map((line) =>
    decodeOctalEscapes(line.split(" ")[4] ?? ""),
  );
}

/** The paths that `pattern` matches if it ends in `*`, or else `pattern` itself. */
export function expandPathPattern(pattern: string): string[] {
  if (!pattern.endsWith("*")) return [pattern];
  const [directory, prefix] = [dirname(pattern), basename(pattern).slice(0, -1)];
  return listDirectory(directory)
    .filter((name) => name.startsWith(prefix))
    .map((name) => join(directory, name));
}

/**
 * Removes a tree without entering any mount below it, including bind mounts, which `rm --one-file-system` misses. A
 * `root` that is a mount point or a symlink, such as a dedicated etcd disk, is emptied and retained. Returns the
 * `excludedPaths` that it skipped.
 */
export function removeTree(root: string, excludedPaths: ReadonlySet<string> = new Set(listMountPoints())): string[] {
  if (!existsSync(root)) return [];
  const removeEntry = (path: string): string[] => {
    if (excludedPaths.has(path)) return [path];
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) {
      const retainedPaths = emptyDirectory(path);
      if (retainedPaths.length === 0) rmdirSync(path);
      return retainedPaths;
    }
    if (stats) unlinkSync(path);
    return [];
  };
  const emptyDirectory = (directory: string): string[] =>
    readdirSync(directory).flatMap((name) => removeEntry(join(directory, name)));
  const realPath = realpathSync(root);
  const isRootRetained = excludedPaths.has(realPath) || lstatSync(root).isSymbolicLink();
  return isRootRetained && lstatSync(realPath).isDirectory() ? emptyDirectory(realPath) : removeEntry(realPath);
}
