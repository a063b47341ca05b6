import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { writeAtomically } from "../util/atomic-write.ts";
import { parsePublishedChecksum } from "../util/checksum.ts";
import { HawserError } from "../util/errors.ts";
import { getText, httpGet, type Network, type Request, redactUrl } from "./http.ts";
import { requireDownloadTrust } from "./trust.ts";
import type { Artifact } from "./types.ts";

export type { Network };

/** Downloads a release file and returns its SHA-256. `destination` is written only if the pin, or else the publisher's checksum, matches. */
export async function fetchVerified(
  { url, checksumUrl, sha256: pinned }: Pick<Artifact, "url" | "checksumUrl" | "sha256">,
  destination: string,
  network: Network,
  signal?: AbortSignal,
): Promise<string> {
  requireDownloadTrust({ url: checksumUrl, sha256: pinned });
  const fileName = posix.basename(new URL(url).pathname);
  const sha256 = pinned ?? parsePublishedChecksum(await getText(checksumUrl, { network, signal }), fileName);
  if (!sha256) {
    throw new HawserError(`${redactUrl(checksumUrl)} contains no SHA-256 for ${fileName}.`, {
      fix: "A mirror must serve the publisher's checksum file unchanged. A proxy may have returned its own page.",
    });
  }
  await fetchFile(url, sha256, destination, { network, signal });
  return sha256;
}

/** Downloads a file whose SHA-256 is known. `destination` is written only if `sha256` matches. */
export function fetchFile(url: string, sha256: string, destination: string, request: Request): Promise<void> {
  return writeAtomically(destination, async (temporaryPath) => {
    const actual = await httpGet(url, request, async ({ body }) => {
      const hash = createHash("sha256");
      const hashChunks = async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
        for await (const chunk of chunks) {
          hash.update(chunk);
          yield chunk;
        }
      };
      await pipeline(body, hashChunks, createWriteStream(temporaryPath));
      return hash.digest("hex");
    });
    if (actual !== sha256) {
      throw new HawserError(`${redactUrl(url)} has the wrong checksum: ${actual}, not the published ${sha256}.`, {
        fix: "The download was discarded. Replace the copy in the mirror or proxy that served it.",
      });
    }
  });
}
