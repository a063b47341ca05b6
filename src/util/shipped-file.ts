import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** A file that the build puts into `dist`, wherever this code runs from. */
export function getShippedFilePath(name: string): string {
  return join(dirname(createRequire(import.meta.url).resolve("hawser/package.json")), "dist", name);
}
