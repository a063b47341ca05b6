import { createReadStream, readFileSync, statSync } from "node:fs";
import { getErrorMessage } from "../util/errors.ts";
import { LIMITS } from "./limits.ts";
import { createSizeError, UnreadableError } from "./read/tree.ts";

/** Throws `UnreadableError`. */
export async function readText(path: string, fixIfMissing: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : readChunks(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > LIMITS.bytes) break;
    }
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw isMissing
      ? new UnreadableError("there is no such file", fixIfMissing)
      : new UnreadableError(
          `the file cannot be read: ${getErrorMessage(error)}`,
          "Check the path and its permissions.",
        );
  }
  if (size > LIMITS.bytes) throw createSizeError();
  const bytes = Buffer.concat(chunks);
  // Windows PowerShell saves redirected output as UTF-16.
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8");
}

/** A stream takes longer to set up than a small file does to read, but pipes and devices may be unbounded. */
function readChunks(path: string): Iterable<Buffer> | AsyncIterable<Buffer> {
  const stats = statSync(path);
  return stats.isFile() && stats.size <= LIMITS.bytes ? [readFileSync(path)] : createReadStream(path);
}
