import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

export const SHOP = "test/fixtures/why/shop.yaml";

/** Writes `files` beside a copy of the shop's manifests, for the current test. Returns the directory. */
export function writeShopWith(files: Record<string, string | object>): string {
  const directory = mkdtempSync(join(tmpdir(), "hawser-why-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries({ "shop.yaml": readFileSync(SHOP, "utf8"), ...files })) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return directory;
}
