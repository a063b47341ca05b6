import { readFile, writeFile } from "node:fs/promises";
import { withPortTable } from "../src/blueprint/port-table.ts";
import { formatCatalogPage } from "../src/catalog/page.ts";
import { formatJsonSchema } from "../src/spec/docs/json-schema.ts";
import { formatReferencePage } from "../src/spec/docs/reference.ts";

await writeFile("schema.json", formatJsonSchema());
await writeFile("docs/reference.md", formatReferencePage());
await writeFile("docs/firewall.md", withPortTable(await readFile("docs/firewall.md", "utf8")));
await writeFile("docs/catalog.md", formatCatalogPage());
