import { UsageError } from "../../util/errors.ts";
import { convertVersion } from "../common.ts";
import type { Draft } from "../draft.ts";
import { getManifestSpec, getRawText, type Manifest, parseManifests, readSources } from "../manifests.ts";
import { convertObjects } from "../objects.ts";
import { createWrongKindError } from "../source.ts";
import { acceptStock, type StockValues } from "../stock.ts";
import { convertK0sConfig, K0S_REASONS } from "./config.ts";
import { convertHosts } from "./hosts.ts";

/** From `k0sctl init`. */
const STOCK: StockValues = {
  k0s: { versionChannel: "stable", dynamicConfig: false },
  options: {
    drain: {
      enabled: true,
      gracePeriod: "2m0s",
      timeout: "5m0s",
      force: true,
      ignoreDaemonSets: true,
      deleteEmptyDirData: true,
      skipWaitForDeleteTimeout: "0s",
    },
    evictTaint: {
      enabled: false,
      taint: "k0sctl.k0sproject.io/evict=true",
      effect: "NoExecute",
      controllerWorkers: false,
    },
  },
};

const isInGroup = ({ root }: Manifest, group: string): boolean =>
  getRawText(root, "apiVersion").startsWith(`${group}/`);

export async function importK0sctl(paths: string[], draft: Draft): Promise<void> {
  const sources = await readSources(paths);
  const manifests = sources.flatMap((source) => parseManifests(source, "k0sctl", draft));
  const [cluster, ...otherClusters] = manifests.filter((manifest) => isInGroup(manifest, "k0sctl.k0sproject.io"));
  if (!cluster?.root.get("spec", "hosts").isSet) {
    const source = sources[0] ?? { file: paths.join(" "), text: "" };
    throw createWrongKindError(source, "k0sctl", "no Cluster of k0sctl.k0sproject.io with spec.hosts was found");
  }
  if (otherClusters.length > 0) {
    throw new UsageError(`${paths.join(" ")}: there are ${otherClusters.length + 1} documents of kind Cluster`, {
      fix: "Name only the files of one cluster.",
    });
  }
  const { tree, origin } = cluster.root.get("spec");
  const spec = draft.open(tree, origin, ["spec"]);
  draft.assume({ name: "k0s-cluster" });
  draft.carryAll("text", { name: cluster.root.get("metadata", "name") });
  convertVersion(draft, spec.get("k0s", "version"));

  // The ClusterConfig is either embedded or a document of its own.
  const embeddedConfig = spec.get("k0s", "config");
  const separateConfig = embeddedConfig.get("spec").isSet
    ? undefined
    : manifests.find((manifest) => isInGroup(manifest, "k0s.k0sproject.io") || /^clusterconfig$/i.test(manifest.kind));
  for (const key of ["apiVersion", "kind", "metadata"]) embeddedConfig.get(key).accept();
  const config = separateConfig ? getManifestSpec(separateConfig, draft) : embeddedConfig.get("spec");
  const disabledComponents = convertHosts(draft, spec.get("hosts"), config.get("workerProfiles"));
  convertK0sConfig(draft, config, disabledComponents);

  // These only pace k0sctl's own run.
  for (const key of ["wait", "concurrency"]) spec.get("options", key).accept();
  acceptStock(spec, STOCK);
  const objects = manifests.filter((manifest) => manifest !== cluster && manifest !== separateConfig);
  for (const { root } of convertObjects(draft, objects))
    root.skip("the object is not part of the cluster's definition; put it in a file under addons", "high");
  draft.listUnread([
    [/\.(hooks|environment)$/, "Hawser does not run these; prepare the hosts beforehand"],
    [/options\.drain/, "see upgrade.drain"],
    ...K0S_REASONS,
  ]);
}
