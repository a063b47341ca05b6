import { copyFile, mkdir, mkdtemp, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { BundleContents } from "../../artifacts/bundle.ts";
import { createTextBlob, OCI_MANIFEST, toDescriptor, writeImageArchive } from "../../artifacts/oci-archive.ts";
import { computeFileSha256 } from "../../util/checksum.ts";
import { writeFiles } from "../files.ts";
import { removeTree, runCommand } from "../system.ts";
import { listSharedLibraries, PLATFORM, type Source } from "./sources.ts";

export interface ImageRecipe {
  reference: string;
  /** A file system that the image starts from. Its C library then serves `files`. */
  base?: string;
  /** Files of this machine, keyed by their path in the image. `executables` include their shared libraries. */
  executables?: Record<string, string>;
  files?: Record<string, string>;
  config: { Entrypoint?: string[]; Cmd?: string[]; User?: string; StopSignal?: string };
  finish?: (root: string) => Promise<unknown>;
}

export const REPRODUCIBLE_TAR = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"];

const ACCOUNTS = {
  "etc/passwd":
    "root:x:0:0:root:/root:/bin/sh\nhaproxy:x:99:99::/:/bin/false\nnobody:x:65534:65534:nobody:/:/bin/false\n",
  "etc/group": "root:x:0:\nnogroup:x:65534:\n",
};

export async function copyInto(root: string, files: Record<string, string>): Promise<void> {
  for (const [path, source] of Object.entries(files)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await copyFile(source, join(root, path));
  }
}

async function copyBase(base: string, root: string): Promise<void> {
  await runCommand("cp", ["--archive", base, root]);
  for (const path of ["usr/share", "var/cache", "var/lib", "dev"]) await removeTree(join(root, path));
}

/** Builds an image of one uncompressed layer, in a new directory under `scratch`. */
export async function buildImage(
  recipe: ImageRecipe,
  debian: Source,
  scratch: string,
): Promise<BundleContents["images"][number]> {
  const directory = await mkdtemp(join(scratch, "image-"));
  const root = join(directory, "root");
  if (recipe.base) await copyBase(recipe.base, root);
  await writeFiles(root, ACCOUNTS);
  await runCommand("install", ["--directory", "--mode=1777", join(root, "tmp")]);
  await copyInto(root, { ...recipe.files, ...recipe.executables });
  for (const executable of Object.values(recipe.executables ?? {})) {
    const libraries = (await listSharedLibraries(executable, debian)).map((path) => [
      `usr/lib/${basename(path)}`,
      path,
    ]);
    await copyInto(root, { [PLATFORM.loader]: join(debian.root, PLATFORM.loader), ...Object.fromEntries(libraries) });
  }
  await recipe.finish?.(root);

  const layerPath = join(directory, "layer.tar");
  const capabilities = ["--xattrs", "--xattrs-include=security.capability", "--pax-option=delete=atime,delete=ctime"];
  await runCommand("tar", [
    "--create",
    "--file",
    layerPath,
    ...REPRODUCIBLE_TAR,
    ...capabilities,
    "--directory",
    root,
    ".",
  ]);
  const path = join(directory, "image.tar");
  await wrapLayer(layerPath, recipe, path);
  return { reference: recipe.reference, arch: PLATFORM.arch, path };
}

async function wrapLayer(layerPath: string, recipe: ImageRecipe, archivePath: string): Promise<void> {
  const layer = {
    mediaType: "application/vnd.oci.image.layer.v1.tar",
    digest: `sha256:${await computeFileSha256(layerPath)}`,
    size: (await stat(layerPath)).size,
    path: layerPath,
  };
  const config = createTextBlob(
    "application/vnd.oci.image.config.v1+json",
    JSON.stringify({
      architecture: PLATFORM.arch,
      os: "linux",
      config: { Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], ...recipe.config },
      rootfs: { type: "layers", diff_ids: [layer.digest] },
    }),
  );
  const manifest = {
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    config: toDescriptor(config),
    layers: [toDescriptor(layer)],
  };
  await writeImageArchive(archivePath, [recipe.reference], createTextBlob(OCI_MANIFEST, JSON.stringify(manifest)), [
    config,
    layer,
  ]);
}
