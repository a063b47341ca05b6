import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { posix } from "node:path";

export function computeSha256(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

export async function computeFileSha256(path: string): Promise<string> {
  const hash = createHash("sha256");
  // One buffer: a stream's fresh ones cost more in garbage collection than the hashing does.
  const buffer = Buffer.allocUnsafe(1 << 20);
  const file = await open(path);
  try {
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return hash.digest("hex");
      hash.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

/** The SHA-256 for `fileName` in a published checksum file: a lone digest, or a `sha256sum` line. */
export function parsePublishedChecksum(text: string, fileName: string): string | undefined {
  const lines = text.trim().split("\n");
  for (const line of lines) {
    const [, sum, name] = /^([0-9a-f]{64})(?:\s+\*?(.+))?$/i.exec(line.trim()) ?? [];
    if (sum && (name ? posix.basename(name) === fileName : lines.length === 1)) return sum.toLowerCase();
  }
  return undefined;
}
