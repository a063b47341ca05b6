import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, posix } from "node:path";
import { computeFileSha256, computeSha256 } from "../util/checksum.ts";
import { fetchVerified, type Network } from "./fetch.ts";
import type { Artifact } from "./types.ts";

/** How this machine downloads. `buildDownloadSettings` makes one from a spec. */
export interface DownloadSettings extends Network {
  /** By registry. Each is sent only to that one, and to the token service that it names. */
  logins?: Record<string, { username: string; password: string }>;
  /** By registry. `ca` is trusted for that host alone. */
  registries?: Record<string, { mirrors?: string[]; ca?: string }>;
  cacheDirectory?: string;
  signal?: AbortSignal;
}

export function getCacheDirectory(settings: DownloadSettings): string {
  return settings.cacheDirectory ?? join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "hawser");
}

const pendingDownloads = new Map<string, Promise<string>>();

/** The path of a release file in this machine's cache. It is downloaded and verified if it is missing or damaged. */
export function downloadFile(
  artifact: Pick<Artifact, "url" | "checksumUrl" | "sha256">,
  settings: DownloadSettings,
): Promise<string> {
  const name = posix.basename(new URL(artifact.url).pathname);
  const path = join(getCacheDirectory(settings), "files", computeSha256(artifact.url).slice(0, 16), name);
  const ensureCached = async (): Promise<string> => {
    const checksumPath = `${path}.sha256`;
    if (await isIntact(path, artifact.sha256 ?? (await readFile(checksumPath, "utf8").catch(() => "")))) return path;
    await writeFile(checksumPath, await fetchVerified(artifact, path, settings, settings.signal));
    return path;
  };
  // Many hosts may request the same file concurrently.
  const result = pendingDownloads.get(path) ?? ensureCached().finally(() => pendingDownloads.delete(path));
  pendingDownloads.set(path, result);
  return result;
}

export async function isIntact(path: string, sha256: string): Promise<boolean> {
  return existsSync(path) && (await computeFileSha256(path)) === sha256;
}
