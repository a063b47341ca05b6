import { quoteValue } from "../../spec/problem.ts";
import { UsageError } from "../../util/errors.ts";
import type { Draft } from "../draft.ts";
import { getRawText, type Manifest, parseManifests, readSources } from "../manifests.ts";
import { createWrongKindError } from "../source.ts";

export interface Manifests {
  all: Manifest[];
  infrastructure: Manifest;
  cluster: Manifest | undefined;
}

export async function readManifests(paths: string[], draft: Draft): Promise<Manifests> {
  const sources = await readSources(paths);
  const all = sources.flatMap((source) => parseManifests(source, "capa", draft));
  const candidates = all.filter(({ kind }) => kind === "AWSCluster");
  if (candidates.length === 0) {
    const other = all.find(({ kind }) => /.Cluster$|^AWSManagedControlPlane$|^AWSClusterTemplate$/.test(kind));
    const fix =
      "Save the objects of a self-managed cluster: kubectl get cluster,awscluster,kubeadmcontrolplane -o yaml";
    if (other)
      throw new UsageError(`${paths.join(" ")}: Hawser imports an AWSCluster, not ${quoteValue(other.kind)}`, { fix });
    throw createWrongKindError(
      sources[0] ?? { file: paths.join(" "), text: "" },
      "capa",
      "no AWSCluster was found",
      fix,
    );
  }
  return { all, ...selectCluster(candidates, all, draft.options.name) };
}

function selectCluster(
  candidates: Manifest[],
  all: Manifest[],
  desiredName: string | undefined,
): Omit<Manifests, "all"> {
  const clusters = all.filter(
    ({ kind, root }) => kind === "Cluster" && /^cluster\.x-k8s/.test(getRawText(root, "apiVersion")),
  );
  const owners = new Map(
    clusters.map((cluster) => [getRawText(cluster.root, "spec", "infrastructureRef", "name"), cluster]),
  );
  const pairs = candidates.map((infrastructure) => ({ infrastructure, cluster: owners.get(infrastructure.name) }));
  const getClusterName = (pair: (typeof pairs)[number]): string => (pair.cluster ?? pair.infrastructure).name;
  const [selected, duplicate] =
    pairs.length === 1 ? pairs : pairs.filter((pair) => getClusterName(pair) === desiredName);
  if (selected && !duplicate)
    return { ...selected, cluster: selected.cluster ?? (pairs.length === 1 ? clusters[0] : undefined) };
  const names = pairs.slice(0, 20).map((pair) => quoteValue(getClusterName(pair)));
  throw new UsageError(`the manifests contain ${pairs.length} clusters: ${names.join(", ")}`, {
    fix: "Choose one with --name, or move it to a separate file.",
  });
}
