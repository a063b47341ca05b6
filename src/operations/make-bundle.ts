import { uniq } from "es-toolkit";
import { THIS_MACHINE } from "../addons/helm.ts";
import { ReleaseExpander } from "../addons/index.ts";
import { buildDownloadSettings } from "../artifacts/download-settings.ts";
import { type Arch, type Bundle, collectBundle } from "../artifacts/index.ts";
import { buildAssumedFacts } from "../blueprint/assumed-facts.ts";
import { listReleases } from "../blueprint/compile.ts";
import { listRequiredArtifacts } from "../blueprint/requirements.ts";
import type { Spec } from "../spec/index.ts";

export interface BundleOptions {
  /** The hosts' architectures. Default: amd64. */
  arch?: readonly Arch[];
  signal?: AbortSignal;
  report?: (message: string) => void;
}

/** Writes the archive that `artifacts.bundle` names: every release and image that the cluster's hosts need. */
export async function makeBundle(spec: Spec, path: string, options: BundleOptions = {}): Promise<Bundle> {
  const architectures = uniq<Arch>(options.arch ?? ["amd64"]);
  const settings = buildDownloadSettings(spec, options.signal);
  const releases = listReleases(spec, buildAssumedFacts(spec));
  const expander = new ReleaseExpander({ spec, settings });
  const expansions = await expander.expand(releases, { cluster: "none" });
  const requirements = architectures.map((arch) => ({ arch, ...listRequiredArtifacts(spec, arch, expansions) }));
  const files = await expander.listBundleFiles(releases, architectures);
  return collectBundle(
    path,
    [...requirements, { arch: THIS_MACHINE.arch, artifacts: [], images: [], files }],
    settings,
    options.report,
  );
}
