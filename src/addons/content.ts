import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { computeSha256 } from "../util/checksum.ts";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import { listFilesRecursively } from "../util/list-files.ts";

const MAX_BYTES = 32 * 2 ** 20;
const MAX_FILES = 5000;
const MANIFEST_NAME = /\.(ya?ml|json)$/i;

export interface SourceFile {
  path: string;
  bytes: Buffer;
}

/** The content at a path: a chart, which Helm reads from there, or manifests. */
export interface Content {
  isChart: boolean;
  files: SourceFile[];
  digest: string;
}

export function readContent(path: string): Content {
  const names = withReadErrorContext(path, () => (statSync(path).isDirectory() ? listFileNames(path) : [""]));
  const isChartDirectory = names.includes("Chart.yaml");
  const selectedNames = names.filter((name) => isChartDirectory || name === "" || MANIFEST_NAME.test(name));
  const files = readFiles(selectedNames.map((name) => join(path, name)));
  const isGzip = names[0] === "" && files[0]?.bytes[0] === 0x1f && files[0].bytes[1] === 0x8b;
  const digest = computeSha256(JSON.stringify([selectedNames, files.map(({ bytes }) => computeSha256(bytes))]));
  return { isChart: isChartDirectory || isGzip, files, digest };
}

export function readFiles(paths: string[]): SourceFile[] {
  let totalBytes = 0;
  return paths.map((path) => {
    totalBytes += withReadErrorContext(path, () => statSync(path).size);
    if (totalBytes > MAX_BYTES || paths.length > MAX_FILES) {
      throw new UsageError(
        `${path} exceeds the limit of ${MAX_BYTES / 2 ** 20} MiB in ${MAX_FILES} files for one add-on`,
        {
          fix: "Check the path, or split it into several add-ons.",
        },
      );
    }
    return { path, bytes: withReadErrorContext(path, () => readFileSync(path)) };
  });
}

/** Windows PowerShell's `>` writes UTF-16. Invalid bytes are rejected, or they would be applied as replacement characters. */
export function decodeText({ path, bytes }: SourceFile): string {
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new UsageError(`${path} is not UTF-8 text`, { fix: "Save it as UTF-8.", cause });
  }
}

/** A dangling link that is named as a manifest is retained, so that reading it fails. */
function listFileNames(directory: string): string[] {
  return listFilesRecursively(directory).flatMap(({ path, isDangling }) =>
    isDangling && !MANIFEST_NAME.test(path) ? [] : path,
  );
}

function withReadErrorContext<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new UsageError(`${path} cannot be read: ${getErrorMessage(cause)}`, {
      fix: "Correct the path. A relative one starts at the cluster file's directory.",
      cause,
    });
  }
}
