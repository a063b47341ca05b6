import { uniq, uniqBy } from "es-toolkit";
import { getHostArtifact, getPinnedImage } from "../artifacts/catalog.ts";
import type { Arch, Artifact } from "../artifacts/types.ts";
import type { Spec } from "../spec/index.ts";
import { buildAssumedFacts } from "./assumed-facts.ts";
import { compileBlueprint } from "./compile.ts";
import type { ExpandedReleases } from "./release.ts";

/** Every release and image that hosts of one architecture need. */
export function listRequiredArtifacts(
  spec: Spec,
  arch: Arch,
  expanded?: ExpandedReleases,
): { artifacts: Artifact[]; images: string[] } {
  const blueprint = compileBlueprint(spec, { ...buildAssumedFacts(spec, arch), ...expanded });
  const hosts = Object.values(blueprint.hosts);
  return {
    artifacts: uniqBy(
      [getHostArtifact(spec, "node", arch), ...hosts.flatMap((host) => host.artifacts)],
      ({ name }) => name,
    ),
    images: uniq([...hosts.flatMap((host) => host.images), ...blueprint.releaseImages, getPinnedImage(spec, "probe")]),
  };
}
