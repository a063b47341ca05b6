import type { Bundle } from "../artifacts/types.ts";
import { listReleases } from "../blueprint/compile.ts";
import type { Facts } from "../blueprint/types.ts";
import type { Spec } from "../spec/index.ts";
import type { ExpandOptions } from "./index.ts";

/** Returns `facts` with every required release expanded. Without releases, the expansion code is not loaded. */
export async function withExpansions(
  spec: Spec,
  facts: Facts,
  { bundle, signal, ...options }: ExpandOptions & { bundle?: Bundle; signal?: AbortSignal },
): Promise<Facts> {
  const releases = listReleases(spec, facts);
  if (releases.length === 0) return facts;
  const [{ ReleaseExpander }, { buildDownloadSettings }] = await Promise.all([
    import("./index.ts"),
    import("../artifacts/download-settings.ts"),
  ]);
  const expander = new ReleaseExpander({ spec, bundle, settings: buildDownloadSettings(spec, signal) });
  return { ...facts, bundledImages: bundle?.images, ...(await expander.expand(releases, options)) };
}
