import type { Arch } from "../catalog/types.ts";

export type { Arch };

/** One file of a pinned release. `name` and `arch` find it in a bundle. */
export interface Artifact {
  name: string;
  version: string;
  arch: Arch;
  url: string;
  /** The publisher's checksum file: only a SHA-256, or `sha256sum` lines that name the file in `url`. */
  checksumUrl: string;
  /** The catalog's pin. With one, `checksumUrl` is not read. */
  sha256?: string;
  /** An executable is copied to `path`. A gzipped tar has its regular files extracted into `directory`, without their directories. */
  install: { path: string } | { directory: string; only?: string[] };
}

/** The location of a blob in a bundle, which is an uncompressed tar. */
export interface BundleBlob {
  sha256: string;
  offset: number;
  size: number;
}

export interface BundleFile extends BundleBlob {
  name: string;
  version: string;
  arch: Arch;
}

/** An archive that `ctr images import` takes, and that names its image `reference`. */
export interface BundleImage extends BundleBlob {
  reference: string;
  arch: Arch;
}

export interface Bundle {
  path: string;
  files: BundleFile[];
  images: BundleImage[];
}
