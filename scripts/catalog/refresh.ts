import { createHash } from "node:crypto";
import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import { parse } from "yaml";
import * as z from "zod";
import type { DownloadSettings } from "../../src/artifacts/download.ts";
import { getText, HttpStatusError, httpGet } from "../../src/artifacts/http.ts";
import { getRepositoryUrl, parseImageReference } from "../../src/artifacts/image-reference.ts";
import { ACCEPTED_MANIFESTS } from "../../src/artifacts/pull.ts";
import { createRegistrySession } from "../../src/artifacts/registry.ts";
import {
  CALICO_MANIFESTS,
  type FileSource,
  GATEWAY_RESOURCES,
  getPublisherUrl,
  HOST_FILES,
  type HostComponent,
  IMAGES,
  type ImageComponent,
  KUBERNETES_BINARIES,
  locateCalicoManifest,
  locateCiliumChart,
  locateGatewayDefinition,
  locateHelm,
  locateKubernetesBinary,
  PUBLISHERS,
} from "../../src/catalog/sources.ts";
import type { Catalog, Component, MinorEntry } from "../../src/catalog/types.ts";
import { compareVersions, findNewest, getReleaseLine } from "../../src/catalog/version.ts";
import { parsePublishedChecksum } from "../../src/util/checksum.ts";
import { HawserError } from "../../src/util/errors.ts";

const ARCHITECTURES = ["amd64", "arm64"] as const;
/** Publishers skip a patch number occasionally. */
const MAX_MISSING_PATCHES = 3;
const RELEASE_DATA = `${PUBLISHERS.github}/kubernetes/website/raw/main/data/releases`;

const minorSchema = z.object({ release: z.string(), endOfLifeDate: z.iso.date() });
const scheduleSchema = z.object({
  schedules: z.array(minorSchema.extend({ previousPatches: z.array(z.object({ release: z.string() })).default([]) })),
});
const endOfLifeSchema = z.object({
  branches: z.array(z.object({ release: z.string(), endOfLifeDate: z.string(), finalPatchRelease: z.string() })),
});

export interface RefreshOptions {
  settings: DownloadSettings;
  /** Serves `https://HOST/PATH` as `server/HOST/PATH`, in place of the publishers. */
  server?: string;
}

function listFiles(component: Component, version: string): FileSource[] {
  if (component === "calico") return CALICO_MANIFESTS.map((name) => locateCalicoManifest(version, name));
  if (component === "cilium") return [locateCiliumChart(version)];
  if (component === "gatewayApi") return GATEWAY_RESOURCES.map((name) => locateGatewayDefinition(version, name));
  if (component === "helm")
    return ["linux", "darwin"].flatMap((system) => ARCHITECTURES.map((arch) => locateHelm(version, arch, system)));
  return component in HOST_FILES
    ? ARCHITECTURES.map((arch) => HOST_FILES[component as HostComponent](version, arch))
    : [];
}

/**
 * Raises each version to the newest published patch of its release line, adds new Kubernetes minors, and pins digests.
 * Moving a component to another line, and the `support` table, stay a maintainer's decisions.
 */
export async function refreshCatalog(before: Catalog, { settings, server }: RefreshOptions): Promise<Catalog> {
  const catalog = structuredClone(before);
  const request = { network: settings };
  const rewriteUrl = (url: string): string => (server ? url.replace("https://", `${server}/`) : url);

  async function fetchDigest(file: FileSource): Promise<string> {
    if (!file.checksumPath) {
      const content = await httpGet(rewriteUrl(getPublisherUrl(file)), request, ({ body }) => buffer(body));
      return createHash("sha256").update(content).digest("hex");
    }
    const url = getPublisherUrl({ ...file, path: file.checksumPath });
    const digest = parsePublishedChecksum(await getText(rewriteUrl(url), request), posix.basename(file.path));
    if (!digest) throw new HawserError(`${url} holds no SHA-256 for ${posix.basename(file.path)}`);
    return digest;
  }

  async function pinDigests(files: FileSource[]): Promise<void> {
    for (const file of files) {
      const [url, digest] = [getPublisherUrl(file), await fetchDigest(file)];
      if (digest !== (catalog.sha256[url] ?? digest)) {
        throw new HawserError(`${url} is pinned at ${catalog.sha256[url]}, and its publisher now serves ${digest}`, {
          fix: "Find out why the release changed. To accept it, delete the pin and run again.",
        });
      }
      catalog.sha256[url] = digest;
    }
  }

  async function requireImage(reference: string): Promise<void> {
    const image = parseImageReference(reference);
    const url = rewriteUrl(`${getRepositoryUrl(image)}/manifests/${image.tag}`);
    await createRegistrySession(
      image,
      settings,
    )((call) => getText(url, { ...call, headers: { ...call.headers, accept: ACCEPTED_MANIFESTS } }));
  }

  /** A tag can precede its files and its image by days, so the test is for these. */
  async function isPublished(component: Component, version: string): Promise<boolean> {
    try {
      for (const file of listFiles(component, version)) await fetchDigest(file);
      if (component in IMAGES) await requireImage(IMAGES[component as ImageComponent](version));
      return true;
    } catch (error) {
      if (error instanceof HttpStatusError && error.status === 404) return false;
      throw error;
    }
  }

  async function findNewestPatch(component: Component, current: string): Promise<string> {
    if (!(await isPublished(component, current))) {
      throw new HawserError(`${component} ${current} is in the catalog, and its publisher does not serve it`);
    }
    const [, line, patch] = /^(\d+\.\d+)\.(\d+)$/.exec(current) ?? [];
    let newest = Number(patch);
    for (let next = newest + 1; next <= newest + MAX_MISSING_PATCHES; next++) {
      if (await isPublished(component, `${line}.${next}`)) newest = next;
    }
    const version = line ? `${line}.${newest}` : current;
    await pinDigests(listFiles(component, version));
    return version;
  }

  /** A new minor starts from the previous one, and from the images that its own kubeadm names. */
  async function createMinor(version: string, endOfLife: string): Promise<MinorEntry> {
    const { components } = Object.values(catalog.kubernetes).at(-1) as MinorEntry;
    const url = `${PUBLISHERS.github}/kubernetes/kubernetes/raw/v${version}/cmd/kubeadm/app/constants/constants.go`;
    const source = await getText(rewriteUrl(url), request);
    const bumpVersion = (current: string, constant: string): string => {
      const declaredVersion = new RegExp(`\\b${constant} = "v?([\\d.]+)`).exec(source)?.[1];
      if (!declaredVersion) throw new HawserError(`${url} does not define ${constant}`);
      return findNewest([current, declaredVersion]) as string;
    };
    const first = `${getReleaseLine(version)}.0`;
    const minorComponents = {
      etcd: bumpVersion(components.etcd, "DefaultEtcdVersion"),
      coredns: bumpVersion(components.coredns, "CoreDNSVersion"),
      pause: bumpVersion(components.pause, "PauseVersion"),
      crictl: (await isPublished("crictl", first)) ? first : components.crictl,
    };
    return { version, endOfLife, safeNftablesFrom: first, components: { ...components, ...minorComponents } };
  }

  const readReleaseData = async (name: string): Promise<unknown> =>
    parse(await getText(rewriteUrl(`${RELEASE_DATA}/${name}`), request));
  const minors = [
    ...scheduleSchema.parse(await readReleaseData("schedule.yaml")).schedules.map((minor) => ({
      ...minor,
      version: findNewest([`${minor.release}.0`, ...minor.previousPatches.map(({ release }) => release)]) as string,
    })),
    ...endOfLifeSchema
      .parse(await readReleaseData("eol.yaml"))
      .branches.map((minor) => ({ ...minor, version: minor.finalPatchRelease })),
  ];
  const [oldest = "1.0"] = Object.keys(catalog.kubernetes);
  for (const { release, version, endOfLifeDate } of minors.sort((a, b) => compareVersions(a.version, b.version))) {
    if (compareVersions(release, oldest) < 0) continue;
    const entry = catalog.kubernetes[release] ?? (await createMinor(version, endOfLifeDate));
    const newest = findNewest([entry.version, version]) as string;
    catalog.kubernetes[release] = { ...entry, version: newest, endOfLife: endOfLifeDate };
    await requireImage(`registry.k8s.io/kube-apiserver:v${newest}`);
    await pinDigests(
      KUBERNETES_BINARIES.flatMap((name) => ARCHITECTURES.map((arch) => locateKubernetesBinary(name, newest, arch))),
    );
  }

  const newestPatches = new Map<string, Promise<string>>();
  for (const versions of [catalog.common, ...Object.values(catalog.kubernetes).map(({ components }) => components)]) {
    for (const [component, current] of Object.entries(versions) as [Component, string][]) {
      const newest = newestPatches.getOrInsertComputed(`${component} ${current}`, () =>
        findNewestPatch(component, current),
      );
      Object.assign(versions, { [component]: await newest });
    }
  }
  // Older pins stay: a cluster that runs those versions still downloads them for a new node.
  catalog.sha256 = Object.fromEntries(Object.entries(catalog.sha256).sort(([a], [b]) => (a < b ? -1 : 1)));
  return catalog;
}
