import { createReadStream, statSync } from "node:fs";
import type { Readable } from "node:stream";
import pLimit from "p-limit";
import type { Host } from "../agent/rpc/client.ts";
import { computeFileSha256 } from "../util/checksum.ts";

export const CHUNKS_IN_FLIGHT = 8;

/** Shared by all uploads. Other calls queue behind these, and a firewall confirmation has a short timeout. */
export const limitUploads = pLimit(24);

export interface Blob {
  sha256: string;
  size: number;
  read(): Readable;
}

export async function createFileBlob(path: string): Promise<Blob> {
  const read = (): Readable => createReadStream(path, { highWaterMark: 2 ** 20 });
  return { sha256: await computeFileSha256(path), size: statSync(path).size, read };
}

/** Uploads a file to a host's cache, where it is verified against its digest. */
export async function uploadBlob(host: Host, name: string, blob: Blob): Promise<void> {
  const inFlight: Promise<void>[] = [];
  let offset = 0;
  for await (const chunk of blob.read() as AsyncIterable<Buffer>) {
    const destination = { name, offset };
    const call = limitUploads(() => host.call("upload", destination, chunk));
    // A rejection is reported below, when the call is awaited.
    call.catch(() => {});
    offset += chunk.length;
    if (inFlight.push(call) >= CHUNKS_IN_FLIGHT) await inFlight.shift();
  }
  await Promise.all(inFlight);
  await host.call("finishUpload", { name, sha256: blob.sha256, size: blob.size });
}
