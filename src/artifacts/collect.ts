import { existsSync } from "node:fs";
import { mkdir, mkdtempDisposable } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { UsageError } from "../util/errors.ts";
import { type BundleContents, openBundle, writeBundle } from "./bundle.ts";
import { type DownloadSettings, downloadFile } from "./download.ts";
import { pullImage } from "./pull.ts";
import type { Arch, Artifact, Bundle } from "./types.ts";

const PARALLEL_DOWNLOADS = 4;

/** What hosts of one architecture need. */
export interface RequiredArtifacts {
  arch: Arch;
  artifacts: readonly Artifact[];
  images: readonly string[];
  /** Files that are on this machine already. */
  files?: BundleContents["files"];
}

/** Downloads everything in `requirements` and writes it to a bundle at `path`. The first failure stops the rest. */
export async function collectBundle(
  path: string,
  requirements: readonly RequiredArtifacts[],
  baseSettings: DownloadSettings,
  report: (message: string) => void = () => {},
): Promise<Bundle> {
  await requireOverwritable(path);
  await mkdir(dirname(path), { recursive: true });
  // Beside the bundle, because /tmp is often too small.
  await using temporaryDirectory = await mkdtempDisposable(`${path}.images-`);
  const abortController = new AbortController();
  const signal = AbortSignal.any([abortController.signal, ...(baseSettings.signal ? [baseSettings.signal] : [])]);
  const settings = { ...baseSettings, signal };
  const limit = pLimit(PARALLEL_DOWNLOADS);
  const scheduleDownload = <T>(title: string, download: () => Promise<T>): Promise<T> =>
    limit(async () => {
      signal.throwIfAborted();
      report(`Fetching ${title}`);
      return download().catch((error: unknown) => {
        abortController.abort(error);
        throw error;
      });
    });

  const files = requirements
    .flatMap(({ artifacts }) => artifacts)
    .map(({ name, version, arch, ...source }) =>
      scheduleDownload(`${name} ${version} for ${arch}`, async () => ({
        name,
        version,
        arch,
        path: await downloadFile(source, settings),
      })),
    );
  const images = requirements.flatMap(({ arch, images: references }) =>
    references.map((reference, index) =>
      scheduleDownload(`${reference} for ${arch}`, async () => {
        const archive = join(temporaryDirectory.path, `${arch}-${index}.tar`);
        await pullImage(reference, arch, archive, settings);
        return { reference, arch, path: archive };
      }),
    ),
  );
  await Promise.allSettled([...files, ...images]);
  signal.throwIfAborted();
  return await writeBundle(path, {
    files: [...(await Promise.all(files)), ...requirements.flatMap((requirement) => requirement.files ?? [])],
    images: await Promise.all(images),
  });
}

async function requireOverwritable(path: string): Promise<void> {
  if (!existsSync(path)) return;
  await openBundle(path).catch((cause: unknown) => {
    throw new UsageError(`${path} exists and is not a bundle that Hawser can read, so it is not overwritten.`, {
      fix: "Remove it, or pass another file name to --output.",
      cause,
    });
  });
}
