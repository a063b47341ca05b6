import { join } from "node:path";
import { buildDownloadSettings } from "../artifacts/download-settings.ts";
import { collectBundle } from "../artifacts/index.ts";
import { listRequiredArtifacts } from "../blueprint/requirements.ts";
import { parseSpec } from "../blueprint/validate.ts";
import { withCache } from "./cache.ts";
import { PLATFORM } from "./packages/sources.ts";
import type { Report } from "./system.ts";

/** The path of a bundle of the real releases and images: what `hawser bundle` would make. */
export async function ensureUpstreamBundle(version: string, report: Report): Promise<string> {
  const nodes = [{ name: "cp-1", address: "198.51.100.1", roles: ["control-plane", "worker"] }];
  const spec = parseSpec({ name: "lab", kubernetes: { version }, nodes });
  const { artifacts, images } = listRequiredArtifacts(spec, PLATFORM.arch);
  const requirements = [{ arch: PLATFORM.arch, artifacts, images }];
  const directory = await withCache(`upstream-${version}`, requirements, async (partial) => {
    await collectBundle(join(partial, "bundle.tar"), requirements, buildDownloadSettings(spec), report);
  });
  return join(directory, "bundle.tar");
}
