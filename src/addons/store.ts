import { createWriteStream, existsSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { readBlob } from "../artifacts/bundle.ts";
import { type DownloadSettings, getCacheDirectory, isIntact } from "../artifacts/download.ts";
import { httpGet } from "../artifacts/http.ts";
import { requireDownloadTrust } from "../artifacts/trust.ts";
import type { Bundle, BundleFile } from "../artifacts/types.ts";
import type { RemoteSource, RepositoryChart } from "../blueprint/release.ts";
import type { Spec } from "../spec/index.ts";
import { writeAtomically } from "../util/atomic-write.ts";
import { computeFileSha256, computeSha256 } from "../util/checksum.ts";
import { HawserError } from "../util/errors.ts";

/** Where releases come from. With a bundle, nothing is downloaded. */
export interface Origin {
  spec: Spec;
  settings: DownloadSettings;
  bundle?: Bundle;
}

export function describeSource(source: RemoteSource): string {
  return "url" in source ? source.url : `${source.repo}/${source.chart} ${source.version}`;
}

/** The name of `source` in a bundle. A checksum keeps the name independent of the mirror used to create the bundle. */
export function getBundleEntryName(source: RemoteSource): string {
  return `release ${source.sha256 ?? describeSource(source)}`;
}

export function createNotInBundleError({ path }: Bundle, description: string): HawserError {
  return new HawserError(`the bundle ${path} does not contain ${description}`, {
    fix: "Make the bundle from this cluster file, with `hawser bundle`.",
  });
}

/** The path of a release's file in this machine's cache. `pullChart` writes a repository's chart to a path. */
export async function fetchRelease(
  source: RemoteSource,
  { settings, bundle }: Origin,
  pullChart: (chart: RepositoryChart, path: string) => Promise<void>,
): Promise<string> {
  if (bundle) {
    const entry = bundle.files.find(({ name }) => name === getBundleEntryName(source));
    if (!entry || entry.sha256 !== (source.sha256 ?? entry.sha256))
      throw createNotInBundleError(bundle, describeSource(source));
    return unpackFile(bundle, entry, settings);
  }
  if ("url" in source) requireDownloadTrust(source);
  return cacheFile(describeSource(source), source.sha256, settings, (temporaryPath) =>
    "url" in source
      ? httpGet(source.url, { network: settings, signal: settings.signal }, ({ body }) =>
          pipeline(body, createWriteStream(temporaryPath)),
        )
      : pullChart(source, temporaryPath),
  );
}

export function unpackFile(bundle: Bundle, entry: BundleFile, settings: DownloadSettings): Promise<string> {
  return cacheFile(`${entry.name} in ${bundle.path}`, entry.sha256, settings, (temporaryPath) =>
    pipeline(readBlob(bundle, entry), createWriteStream(temporaryPath)),
  );
}

async function cacheFile(
  description: string,
  sha256: string | undefined,
  settings: DownloadSettings,
  write: (path: string) => Promise<void>,
): Promise<string> {
  const path = join(getCacheDirectory(settings), "releases", sha256 ?? `unpinned-${computeSha256(description)}`);
  if (sha256 ? await isIntact(path, sha256) : existsSync(path)) return path;
  await writeAtomically(path, async (temporaryPath) => {
    await write(temporaryPath);
    const actual = await computeFileSha256(temporaryPath);
    if (actual === (sha256 ?? actual)) return;
    throw new HawserError(`${description} has the checksum ${actual}, not the pinned ${sha256}`, {
      fix: "The file was discarded. Replace the copy that served it or, if it changed on purpose, the pinned sha256.",
    });
  });
  return path;
}
