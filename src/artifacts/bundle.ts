import { createReadStream } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { Readable } from "node:stream";
import { Header } from "tar";
import * as z from "zod";
import { computeFileSha256 } from "../util/checksum.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { writeTar } from "./tar-writer.ts";
import type { Bundle, BundleBlob, BundleFile, BundleImage } from "./types.ts";

const FORMAT = 1;
const BLOCK = 512;
const MANIFEST = "manifest.json";
const MAX_MANIFEST_BYTES = 1 << 20;
const RECREATE_FIX = "Copy it again, or make a new one with `hawser bundle`.";

const blobFields = { arch: z.enum(["amd64", "arm64"]), sha256: z.string().regex(/^[0-9a-f]{64}$/) };
const manifestSchema = z.object({
  files: z.array(z.object({ name: z.string(), version: z.string(), ...blobFields })),
  images: z.array(z.object({ reference: z.string(), ...blobFields })),
});
type Manifest = z.infer<typeof manifestSchema>;
type Extent = Omit<BundleBlob, "sha256">;

/** What goes into a bundle: each entry's content is the file at `path`. */
export interface BundleContents {
  files: (Omit<BundleFile, keyof BundleBlob> & { path: string })[];
  images: (Omit<BundleImage, keyof BundleBlob> & { path: string })[];
}

const getEntryName = (sha256: string): string => `blobs/${sha256}`;

/** Writes a bundle to `path`, atomically. The same `contents` produce the same bytes. */
export async function writeBundle(path: string, contents: BundleContents): Promise<Bundle> {
  const sources = new Map<string, string>();
  const addSource = async <T extends { path: string }>({ path: source, ...entry }: T) => {
    const sha256 = await computeFileSha256(source);
    sources.set(sha256, source);
    return { ...entry, sha256 };
  };
  const files = await Promise.all(contents.files.map(addSource));
  const images = await Promise.all(contents.images.map(addSource));
  await writeTar(path, [
    { name: MANIFEST, text: `${JSON.stringify({ format: FORMAT, files, images }, null, 2)}\n` },
    ...[...sources].sort().map(([sha256, source]) => ({ name: getEntryName(sha256), path: source })),
  ]);
  return openBundle(path);
}

/** Reads a bundle's manifest and headers. The reader of a blob must verify it against its `sha256`. */
export async function openBundle(path: string): Promise<Bundle> {
  const file = await open(path).catch((cause: unknown) => {
    throw new HawserError(`The bundle ${path} cannot be read: ${getErrorMessage(cause)}`, {
      fix: "Correct artifacts.bundle, or make the archive with `hawser bundle`.",
      cause,
    });
  });
  try {
    const extents = await listEntries(file, path);
    const manifest = await readManifest(file, extents.get(MANIFEST), path);
    const withExtent = <T extends { sha256: string }>(entry: T): T & Extent => {
      const extent = extents.get(getEntryName(entry.sha256));
      if (!extent) throw createDamagedError(path, `the archive lacks ${getEntryName(entry.sha256)}`);
      return { ...entry, ...extent };
    };
    return { path, files: manifest.files.map(withExtent), images: manifest.images.map(withExtent) };
  } finally {
    await file.close();
  }
}

export function readBlob(bundle: Pick<Bundle, "path">, { offset, size }: Extent): Readable {
  if (size === 0) return Readable.from([]);
  return createReadStream(bundle.path, { start: offset, end: offset + size - 1, highWaterMark: 1 << 20 });
}

async function listEntries(file: FileHandle, path: string): Promise<Map<string, Extent>> {
  const stats = await file.stat();
  if (!stats.isFile()) throw createNotBundleError(path, "the path is not a regular file");
  const extents = new Map<string, Extent>();
  for (let offset = 0; ;) {
    const block = await readExtent(file, { offset, size: BLOCK });
    const header = decodeHeader(block);
    if (offset === 0 && header?.path !== MANIFEST) {
      const isGzip = block[0] === 0x1f && block[1] === 0x8b;
      throw createNotBundleError(
        path,
        isGzip ? "the file is compressed, so gunzip it first" : `the file does not start with ${MANIFEST}`,
      );
    }
    if (offset + BLOCK > stats.size) throw createDamagedError(path, `the file is truncated at ${stats.size} bytes`);
    if (block.every((byte) => byte === 0)) return extents;
    if (!header?.path) throw createDamagedError(path, `there is no tar header at byte ${offset}`);
    const extent = { offset: offset + BLOCK, size: header.size ?? 0 };
    extents.set(header.path, extent);
    offset = extent.offset + Math.ceil(extent.size / BLOCK) * BLOCK;
  }
}

function decodeHeader(block: Buffer): Header | undefined {
  try {
    const header = new Header(block);
    return header.cksumValid && (header.size ?? 0) >= 0 ? header : undefined;
  } catch {
    return undefined;
  }
}

async function readManifest(file: FileHandle, extent: Extent | undefined, path: string): Promise<Manifest> {
  if (!extent || extent.size > MAX_MANIFEST_BYTES) throw createNotBundleError(path, `${MANIFEST} is too large`);
  const text = (await readExtent(file, extent)).toString();
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw createDamagedError(path, `${MANIFEST} is not JSON`);
  }
  const format = z.object({ format: z.int().positive() }).safeParse(json).data?.format;
  if (format === undefined) throw createNotBundleError(path, `${MANIFEST} has no valid format field`);
  if (format > FORMAT) {
    throw new HawserError(`The bundle ${path} has format ${format}, and this Hawser reads format ${FORMAT}.`, {
      fix: "Upgrade Hawser, or make the bundle again with this version.",
    });
  }
  const manifest = manifestSchema.safeParse(json);
  if (!manifest.success)
    throw createDamagedError(path, `${MANIFEST} has an invalid ${manifest.error.issues[0]?.path.join(".")}`);
  return manifest.data;
}

async function readExtent(file: FileHandle, { offset, size }: Extent): Promise<Buffer> {
  return (await file.read(Buffer.alloc(size), 0, size, offset)).buffer;
}

function createNotBundleError(path: string, reason: string): HawserError {
  return new HawserError(`${path} is not a Hawser bundle: ${reason}.`, {
    fix: "artifacts.bundle takes an archive just as `hawser bundle` wrote it.",
  });
}

function createDamagedError(path: string, reason: string): HawserError {
  return new HawserError(`The bundle ${path} is damaged: ${reason}.`, { fix: RECREATE_FIX });
}
