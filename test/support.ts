import { readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "..");

/** The program that docs/library.md shows. */
export function readLibraryExample(): string {
  const [, code] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(ROOT, "docs/library.md"), "utf8")) ?? [];
  if (!code) throw new Error("docs/library.md has no example");
  return code;
}
