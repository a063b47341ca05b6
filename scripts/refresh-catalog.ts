// For maintainers, online: node scripts/refresh-catalog.ts [--catalog FILE] [--server URL]
import { readFile, writeFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import { getAmbientProxy } from "../src/artifacts/download-settings.ts";
import { formatError } from "../src/util/errors.ts";
import { refreshCatalog } from "./catalog/refresh.ts";

const { values } = parseArgs({
  options: {
    catalog: { type: "string", default: `${import.meta.dirname}/../src/catalog/catalog.json` },
    server: { type: "string" },
  },
});

try {
  const before = JSON.parse(await readFile(values.catalog, "utf8"));
  const settings = { noProxy: [], ...getAmbientProxy() };
  const after = await refreshCatalog(before, { settings, server: values.server });
  await writeFile(values.catalog, `${JSON.stringify(after, null, 2)}\n`);
} catch (error) {
  console.error(`${formatError(error)}\nThe catalog was not changed.`);
  process.exitCode = 1;
}
