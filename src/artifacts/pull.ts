import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { getMirrorApiUrl, getMirrorHost } from "../spec/registry-mirrors.ts";
import { combineErrors, HawserError, withErrorContext } from "../util/errors.ts";
import { type DownloadSettings, getCacheDirectory, isIntact } from "./download.ts";
import { fetchFile } from "./fetch.ts";
import { getText } from "./http.ts";
import { getRepositoryUrl, type ImageReference, listImportNames, parseImageReference } from "./image-reference.ts";
import {
  createTextBlob,
  type Descriptor,
  type ImageBlob,
  OCI_INDEX,
  OCI_MANIFEST,
  writeImageArchive,
} from "./oci-archive.ts";
import { createRegistrySession, type RegistryCall } from "./registry.ts";
import type { Arch } from "./types.ts";

export const ACCEPTED_MANIFESTS = [
  OCI_INDEX,
  OCI_MANIFEST,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

// A digest names a file in the cache, so its form matters.
const descriptor = z.object({ mediaType: z.string(), digest: z.string().regex(/^sha256:[\da-f]{64}$/), size: z.int() });
const platform = z.object({ os: z.string(), architecture: z.string() });
const indexSchema = z.object({
  mediaType: z.string().default(OCI_INDEX),
  manifests: z.array(descriptor.extend({ platform: platform.optional() })),
});
const manifestSchema = z.object({
  mediaType: z.string().default(OCI_MANIFEST),
  config: descriptor,
  layers: z.array(descriptor),
});

/** An image's repository, at its registry or at a mirror. */
interface Endpoint {
  call: RegistryCall;
  getUrl(path: string): string;
}

/** The mirrors in order, and then the registry. Each has its own session, and so only its own login. */
function listEndpoints(image: ImageReference, settings: DownloadSettings): Endpoint[] {
  const mirrors = (settings.registries?.[image.registry]?.mirrors ?? []).map((url) => ({
    call: createRegistrySession({ ...image, registry: getMirrorHost(url) }, settings),
    // As containerd does, for a mirror that serves several registries.
    getUrl: (path: string) => `${getMirrorApiUrl(url)}/${image.repository}/${path}?ns=${image.registry}`,
  }));
  return [
    ...mirrors,
    { call: createRegistrySession(image, settings), getUrl: (path) => `${getRepositoryUrl(image)}/${path}` },
  ];
}

/** Pulls one architecture of an image into an archive that containerd imports. Every part is checked by its digest. */
export async function pullImage(
  reference: string,
  arch: Arch,
  path: string,
  settings: DownloadSettings,
): Promise<void> {
  const image = parseImageReference(reference);
  const failures: unknown[] = [];
  for (const endpoint of listEndpoints(image, settings)) {
    try {
      return await pullFromEndpoint(endpoint, image, arch, path, settings);
    } catch (error) {
      failures.push(withErrorContext(reference, error));
      if (settings.signal?.aborted) break;
    }
  }
  throw combineErrors(failures);
}

async function pullFromEndpoint(
  endpoint: Endpoint,
  image: ImageReference,
  arch: Arch,
  path: string,
  settings: DownloadSettings,
): Promise<void> {
  const topLevel = await getManifest(endpoint, image.digest ?? image.tag ?? "");
  const imageManifest =
    "manifests" in topLevel.parsed
      ? await getManifest(endpoint, selectPlatformDigest(topLevel.parsed.manifests, arch))
      : topLevel;
  if ("manifests" in imageManifest.parsed) throw new HawserError("the image index lists another index, not an image");

  const config = await getBlob(endpoint, imageManifest.parsed.config, settings);
  selectPlatformDigest([{ ...config, platform: parseResponse(platform, await readFile(config.path, "utf8")) }], arch);
  const layers: ImageBlob[] = [];
  for (const layer of imageManifest.parsed.layers) layers.push(await getBlob(endpoint, layer, settings));
  // A digest in the reference may be the index's, which must then be kept for the reference to resolve.
  const root = image.digest ? topLevel.blob : imageManifest.blob;
  await writeImageArchive(path, listImportNames(image), root, [imageManifest.blob, config, ...layers]);
}

async function getManifest(
  { call, getUrl }: Endpoint,
  tagOrDigest: string,
): Promise<{ blob: ImageBlob; parsed: z.infer<typeof indexSchema | typeof manifestSchema> }> {
  const url = getUrl(`manifests/${tagOrDigest}`);
  const text = await call((request) =>
    getText(url, { ...request, headers: { ...request.headers, accept: ACCEPTED_MANIFESTS } }),
  );
  const parsed = parseResponse(z.union([indexSchema, manifestSchema]), text);
  const blob = createTextBlob(parsed.mediaType, text);
  if (tagOrDigest.startsWith("sha256:") && blob.digest !== tagOrDigest) {
    throw new HawserError(`the registry sent a manifest with the digest ${blob.digest} for ${tagOrDigest}`, {
      fix: "Replace the copy in the registry or proxy that served it.",
    });
  }
  return { blob, parsed };
}

async function getBlob(
  { call, getUrl }: Endpoint,
  blob: Descriptor,
  settings: DownloadSettings,
): Promise<Descriptor & { path: string }> {
  const sha256 = blob.digest.slice("sha256:".length);
  const path = join(getCacheDirectory(settings), "blobs", sha256);
  if (!(await isIntact(path, sha256))) {
    await call((request) => fetchFile(getUrl(`blobs/${blob.digest}`), sha256, path, request));
  }
  return { ...blob, path };
}

function selectPlatformDigest(candidates: z.infer<typeof indexSchema>["manifests"], arch: Arch): string {
  const platforms = candidates.map((entry) => `${entry.platform?.os}/${entry.platform?.architecture}`);
  const found = candidates[platforms.indexOf(`linux/${arch}`)];
  if (found) return found.digest;
  throw new HawserError(`there is no image for linux/${arch}, only for ${[...new Set(platforms)].join(", ")}`, {
    fix: "Omit that --arch, or copy the image to the registry with all its architectures.",
  });
}

function parseResponse<T>(schema: z.ZodType<T>, text: string): T {
  try {
    return schema.parse(JSON.parse(text));
  } catch (cause) {
    throw new HawserError("the registry's response is not an OCI or Docker version 2 image", { cause });
  }
}
