import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { installPackage } from "../package.ts";
import { ROOT } from "../support.ts";

installPackage(async (cwd) => {
  symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
  const { stdout } = await execa("npm", ["pack", "--silent"], { cwd, lines: true });
  return join(cwd, stdout.at(-1) ?? "");
});
