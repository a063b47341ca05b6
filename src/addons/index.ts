import pLimit from "p-limit";
import type { BundleContents } from "../artifacts/bundle.ts";
import { downloadFile } from "../artifacts/download.ts";
import type { Arch } from "../artifacts/types.ts";
import type { ExpandedReleases, Release, RemoteSource } from "../blueprint/release.ts";
import { getHookEvents, isHook, isTestHook, withHelmMetadata } from "../blueprint/release-objects.ts";
import type { Kube } from "../kube/client.ts";
import type { ApiRelay } from "../kube/relay.ts";
import { computeSha256 } from "../util/checksum.ts";
import { combineErrors, UsageError, withErrorContext } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";
import { Chart, getDryRunArgs, type RenderTarget } from "./chart.ts";
import { readContent, readFiles } from "./content.ts";
import { ExpansionCache, expandManifests, parseChartOutput, renderTwice, requireObjects } from "./expansion.ts";
import { getHelmArtifact, Helm, THIS_MACHINE } from "./helm.ts";
import { extractObjects } from "./manifest.ts";
import { ReleaseState } from "./release-state.ts";
import { findGeneratedFields, maskGeneratedValues } from "./retention.ts";
import { describeSource, fetchRelease, getBundleEntryName, type Origin } from "./store.ts";

/** Increment when the code in this directory changes the content of an expansion, so that cached ones are not used. */
const REVISION = 2;
const CONCURRENCY = 4;

export interface ExpandOptions {
  /**
   * Where the values that charts generate come from. `new` generates them. `unavailable` omits a built-in chart that
   * has any, and a chart that cannot be rendered without its cluster. `none` puts in placeholders, for display.
   */
  cluster: { kube: Kube; relay: ApiRelay } | "new" | "unavailable" | "none";
  /** Returns the objects of an add-on's chart. By default it is rendered without a cluster, with placeholders. */
  getChartObjects?(chart: Chart): Promise<KubeObject[]>;
}

interface Expansion {
  objects: KubeObject[];
  chartObjects?: KubeObject[];
}

/** Expands a release, of a plugin or an add-on, into its objects. */
export class ReleaseExpander {
  private readonly helm: Helm;
  private readonly cache: ExpansionCache;
  private readonly origin: Origin;

  constructor(origin: Origin) {
    this.origin = origin;
    this.helm = new Helm(origin);
    this.cache = new ExpansionCache(origin.settings);
  }

  async expand(releases: Release[], options: ExpandOptions): Promise<Required<ExpandedReleases>> {
    const errors: unknown[] = [];
    const results = await pLimit(CONCURRENCY).map(releases, async (release) => {
      const expansion = await this.expandRelease(release, options).catch(
        (error) => void errors.push(withErrorContext(release.name, error)),
      );
      return expansion ? [{ name: release.name, ...expansion }] : [];
    });
    this.origin.settings.signal?.throwIfAborted();
    if (errors.length > 0) throw combineErrors(errors);
    const expansions = results.flat();
    return {
      releases: Object.fromEntries(expansions.map(({ name, objects }) => [name, objects])),
      charts: Object.fromEntries(
        expansions.flatMap(({ name, chartObjects }) => (chartObjects ? [[name, chartObjects]] : [])),
      ),
    };
  }

  /** The downloads that `expand` needs: with Helm for this machine, and for Linux on each of `architectures`. */
  async listBundleFiles(releases: Release[], architectures: readonly Arch[]): Promise<BundleContents["files"]> {
    const files = new Map<string, BundleContents["files"][number]>();
    let hasChart = false;
    for (const { source } of releases) {
      if ("objects" in source) continue;
      const path = await this.resolvePath(source);
      hasChart ||= readContent(path).isChart;
      if ("path" in source) continue;
      files.set(path, {
        name: getBundleEntryName(source),
        version: describeSource(source),
        arch: THIS_MACHINE.arch,
        path,
      });
    }
    for (const machine of hasChart ? [THIS_MACHINE, ...architectures.map((arch) => ({ system: "linux", arch }))] : []) {
      const { name, version, arch, ...source } = getHelmArtifact(this.origin.spec, machine);
      files.set(source.url, { name, version, arch, path: await downloadFile(source, this.origin.settings) });
    }
    return [...files.values()];
  }

  private async resolvePath(source: RemoteSource | { path: string }): Promise<string> {
    return "path" in source
      ? source.path
      : fetchRelease(source, this.origin, (chart, path) => this.helm.pull(chart, path));
  }

  private async expandRelease(release: Release, options: ExpandOptions): Promise<Expansion | undefined> {
    const { name, namespace, source, values, valuesFiles, patches, mirrorImages } = release;
    if ("objects" in source) {
      rejectValues(release);
      return { objects: requireObjects(source.objects.flatMap(extractObjects)) };
    }
    const { spec } = this.origin;
    const path = await this.resolvePath(source);
    const { isChart, files, digest } = readContent(path);
    if (!isChart) rejectValues(release);
    const inputs = [digest, name, namespace, values, readFiles(valuesFiles).map(({ bytes }) => computeSha256(bytes))];
    const toolVersions = [REVISION, getHelmArtifact(spec).version, spec.kubernetes.version];
    const cacheKey = computeSha256(JSON.stringify([inputs, release.essential, toolVersions]));
    if (!isChart) return { objects: await this.withCache(cacheKey, async () => expandManifests(files, release)) };
    if (release.essential) return this.expandBuiltInChart(path, release, cacheKey, options);

    const { cluster, getChartObjects = renderWithPlaceholders } = options;
    // Without the tool versions, so that a new Helm or Kubernetes does not upgrade the release and run its hooks.
    const registry = mirrorImages && spec.artifacts.registry?.host;
    const inputDigest = computeSha256(JSON.stringify([inputs, patches, registry])).slice(0, 32);
    try {
      const definitions = await this.withCache(cacheKey, () => this.listDefinitions(path, release, cluster));
      const chart = new Chart(this.helm, spec, { release, path, inputDigest, definitions });
      return { objects: definitions, chartObjects: await getChartObjects(chart) };
    } catch (error) {
      // A chart that requires `lookup` must not block the run that repairs the API.
      if (cluster === "unavailable") return undefined;
      throw error;
    }
  }

  private async withCache(cacheKey: string, expand: () => Promise<KubeObject[]>): Promise<KubeObject[]> {
    const cached = await this.cache.read(cacheKey);
    if (cached) return cached;
    const objects = await expand();
    await this.cache.write(cacheKey, objects);
    return objects;
  }

  /** The `crds/` directories of a chart and its enabled subcharts. Only `helm template` knows which are enabled. */
  private async listDefinitions(
    path: string,
    release: Release,
    cluster: ExpandOptions["cluster"],
  ): Promise<KubeObject[]> {
    const render = (target?: RenderTarget): Promise<string> =>
      this.helm.runOnChart([...getDryRunArgs(this.origin.spec, target), "--include-crds"], path, release, {
        api: target && { relay: target.relay },
        postRender: async () => "",
      });
    const output = await render().catch((error) =>
      typeof cluster === "string"
        ? Promise.reject(error)
        : render({ relay: cluster.relay, isUpgrade: false, revisions: [] }),
    );
    return parseChartOutput(output);
  }

  /** Hawser applies these objects itself, so that the health gate can roll them back. */
  private async expandBuiltInChart(
    path: string,
    release: Release,
    cacheKey: string,
    { cluster }: ExpandOptions,
  ): Promise<Expansion | undefined> {
    const cached = await this.cache.read(cacheKey);
    if (cached) return { objects: cached };
    const args = [...getDryRunArgs(this.origin.spec), "--include-crds"];
    // A hook for a deletion or a rollback would do harm if it were applied with the rest.
    const isPartOfInstall = (object: KubeObject): boolean =>
      !isHook(object) || getHookEvents(object).some((event) => event.endsWith("-install"));
    const renders = await renderTwice(async () =>
      parseChartOutput(await this.helm.runOnChart(args, path, release)).filter(isPartOfInstall),
    );
    const [objects] = renders;
    const fields = findGeneratedFields(...renders);
    if (fields.length === 0) {
      if (release.valuesFiles.length === 0) await this.cache.write(cacheKey, objects);
      return { objects };
    }
    if (cluster === "unavailable") return undefined;
    if (cluster === "none") return { objects: maskGeneratedValues(objects, fields) };
    const state = new ReleaseState(cluster === "new" ? undefined : cluster.kube, release);
    const retention = await state.retainValues(objects, fields, { retainsMetadata: true });
    return { objects: retention.objects };
  }
}

async function renderWithPlaceholders(chart: Chart): Promise<KubeObject[]> {
  const [first, second] = await chart.renderTwice();
  return maskGeneratedValues(first, findGeneratedFields(first, second))
    .filter((object) => !isTestHook(object))
    .map((object) => withHelmMetadata(object, chart.source.release));
}

function rejectValues({ values, valuesFiles }: Release): void {
  if (Object.keys(values).length + valuesFiles.length === 0) return;
  const fieldName = valuesFiles.length > 0 ? "valuesFiles" : "values";
  throw new UsageError(`${fieldName} is set, but the source is not a chart`, {
    fix: `Remove ${fieldName}. \`patches\` can change a manifest.`,
  });
}
