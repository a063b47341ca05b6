import { uniqBy } from "es-toolkit";
import { computeSha256 } from "../util/checksum.ts";
import { writeTar } from "./tar-writer.ts";

export const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
export const OCI_INDEX = "application/vnd.oci.image.index.v1+json";

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

export type ImageBlob = Descriptor & ({ text: string } | { path: string });

export function createTextBlob(mediaType: string, text: string): ImageBlob {
  return { mediaType, digest: `sha256:${computeSha256(text)}`, size: Buffer.byteLength(text), text };
}

export function toDescriptor({ mediaType, digest, size }: Descriptor): Descriptor {
  return { mediaType, digest, size };
}

/** Writes an OCI image layout, as a tar that containerd imports under each of `names`. */
export function writeImageArchive(
  path: string,
  names: readonly string[],
  root: ImageBlob,
  children: readonly ImageBlob[],
): Promise<void> {
  const manifests = names.map((name) => ({
    ...toDescriptor(root),
    annotations: { "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name },
  }));
  const index = { schemaVersion: 2, mediaType: OCI_INDEX, manifests };
  const blobs = uniqBy([root, ...children], (blob) => blob.digest);
  return writeTar(path, [
    { name: "oci-layout", text: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
    { name: "index.json", text: JSON.stringify(index) },
    ...blobs.map((blob) => ({ ...blob, name: `blobs/${blob.digest.replace(":", "/")}` })),
  ]);
}
