import { join } from "node:path";
import { withCache } from "../../../src/lab/cache.ts";
import { installCondaPackages } from "../../../src/lab/packages/sources.ts";

export async function ensurePowerShell(): Promise<string> {
  const specs = ["powershell=7"];
  const directory = await withCache("powershell", specs, async (partial) => {
    await installCondaPackages(join(partial, "conda"), specs);
  });
  return join(directory, "conda/bin/pwsh");
}
