/** Expands the releases against the observed cluster, and compares each add-on's chart with its Helm release. */
import { sortBy, uniqBy } from "es-toolkit";
import type { Chart } from "../addons/chart.ts";
import { withExpansions } from "../addons/expand.ts";
import type { ReleaseRef } from "../blueprint/release.ts";
import type { Facts } from "../blueprint/types.ts";
import type { ObservedState } from "../inventory/observe.ts";
import { type ChartDiff, diffChart, diffNewChart, diffRemovedChart } from "../plan/diff/charts.ts";
import { withErrorContext } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";
import type { Run } from "./run.ts";

const getReleaseKey = ({ name, namespace }: ReleaseRef): string => `${namespace}/${name}`;

export async function planReleases(
  run: Run,
  { cluster, applied }: ObservedState,
  facts: Facts,
): Promise<{ facts: Facts; charts: ChartDiff[] }> {
  const { spec, kube, relay, signal } = run;
  const diffs: ChartDiff[] = [];
  const getChartObjects = async (chart: Chart): Promise<KubeObject[]> => {
    // While the API is unavailable, only the images are needed. The next pass plans the release.
    if (!cluster && applied?.established) return chart.render();
    const diff = cluster
      ? await diffChart(chart, {
          kube,
          relay,
          recordedRefs: applied?.objects ?? [],
          recordedObjects: Object.values(cluster.objects),
        })
      : diffNewChart(chart, await chart.render());
    diffs.push(diff);
    return diff.objects;
  };
  const expandedFacts = await withExpansions(spec, facts, {
    // An established cluster may hold a chart's passwords, so new ones are generated only if observed to be absent.
    cluster: cluster ? { kube, relay } : applied?.established ? "unavailable" : "new",
    getChartObjects,
    bundle: run.connections.artifactProvider.bundle,
    signal,
  });
  const desiredKeys = new Set(diffs.map(getReleaseKey));
  const removed = uniqBy(cluster?.helmReleases ?? [], getReleaseKey).filter(
    (ref) => !desiredKeys.has(getReleaseKey(ref)),
  );
  const charts = sortBy(diffs, [(diff) => spec.addons.findIndex(({ name }) => name === diff.name)]);
  return { facts: expandedFacts, charts: [...charts, ...(await planUninstalls(run, removed))] };
}

async function planUninstalls({ spec, kube, signal, connections }: Run, releases: ReleaseRef[]): Promise<ChartDiff[]> {
  if (releases.length === 0) return [];
  const [{ Helm }, { buildDownloadSettings }] = await Promise.all([
    import("../addons/helm.ts"),
    import("../artifacts/download-settings.ts"),
  ]);
  const { bundle } = connections.artifactProvider;
  const helm = new Helm({ spec, bundle, settings: buildDownloadSettings(spec, signal) });
  // A failed download must stop the run before its first change.
  await helm.getExecutablePath().catch((error) => {
    throw withErrorContext(`cannot uninstall ${releases.map(getReleaseKey).join(", ")}`, error);
  });
  return Promise.all(releases.map((release) => diffRemovedChart(kube, release, helm)));
}
