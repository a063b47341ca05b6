import { CATALOG } from "./index.ts";
import { MINOR_COMPONENTS } from "./types.ts";

const formatTable = (rows: string[][]): string =>
  rows
    .toSpliced(
      1,
      0,
      (rows[0] ?? []).map(() => "---"),
    )
    .map((row) => `| ${row.join(" | ")} |\n`)
    .join("");

/** The content of docs/catalog.md. */
export function formatCatalogPage(): string {
  const minors = Object.values(CATALOG.kubernetes).map(({ version, endOfLife, components }) => [
    version,
    endOfLife,
    ...MINOR_COMPONENTS.map((name) => components[name]),
  ]);
  return [
    "# Release catalog\n",
    "Generated from `src/catalog/catalog.json`. [Versions](versions.md) says how these are chosen and changed.\n",
    formatTable([["Kubernetes", "End of life", ...MINOR_COMPONENTS], ...minors]),
    "With every minor:\n",
    formatTable([Object.keys(CATALOG.common), Object.values(CATALOG.common)]),
  ].join("\n");
}
