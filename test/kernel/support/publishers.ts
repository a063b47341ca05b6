/** Serves a bundle's contents under the publishers' own names and paths, and builds a Hawser whose catalog pins them. */
import { cp, mkdir, mkdtemp, readdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { execa } from "execa";
import { create, extract } from "tar";
import { findBundledKubernetes } from "../../../src/artifacts/bundle-versions.ts";
import { getRepositoryUrl, parseImageReference } from "../../../src/artifacts/image-reference.ts";
import { type Bundle, type BundleImage, openBundle, readBlob } from "../../../src/artifacts/index.ts";
import { CATALOG } from "../../../src/catalog/index.ts";
import {
  ARTIFACT_NAMES,
  type FileSource,
  getPublisherUrl,
  HOST_FILES,
  IMAGES,
  KUBERNETES_BINARIES,
  locateKubernetesBinary,
} from "../../../src/catalog/sources.ts";
import type { Catalog } from "../../../src/catalog/types.ts";
import { compareVersions, getReleaseLine } from "../../../src/catalog/version.ts";
import { PLATFORM } from "../../../src/lab/packages/sources.ts";
import { computeFileSha256 } from "../../../src/util/checksum.ts";
import type { FileServerConfig } from "../../lab/support/file-server.ts";
import type { Gateway } from "../../lab/support/gateway.ts";
import { serveFiles } from "../../lab/support/mirror.ts";

export const PUBLISHER_HOSTS = ["dl.k8s.io", "github.com", "nodejs.org", "registry.k8s.io", "registry-1.docker.io"];

const PROJECT = join(import.meta.dirname, "../../..");
const IMAGE_COMPONENTS = ["pause", "etcd", "coredns", "haproxy", "traefik"] as const;

type Routes = FileServerConfig["routes"];

const toRouteKey = (url: string) => url.replace("https://", "");

/** Starts the servers. Returns the catalog in which what they serve is the default. */
export async function startPublishers(gateway: Gateway): Promise<Catalog> {
  const bundle = await openBundle(gateway.lab.bundle);
  const version = findBundledKubernetes(bundle) ?? "";
  const catalog = structuredClone(CATALOG);
  for (const minor of Object.keys(catalog.kubernetes))
    if (compareVersions(minor, version) > 0) delete catalog.kubernetes[minor];
  const entry = Object.assign(catalog.kubernetes[getReleaseLine(version)], { version });
  const setVersion = (name: string, value: string) => {
    Object.assign(name in catalog.common ? catalog.common : entry.components, { [name]: value });
    return value;
  };

  const routes: Routes = {};
  const publishFile = (
    source: Required<FileSource>,
    file: { sha256: string; offset: number; size: number },
    path?: string,
  ) => {
    const url = getPublisherUrl(source);
    catalog.sha256[url] = file.sha256;
    routes[toRouteKey(url)] = { blob: file, path };
    const text = `${file.sha256}  ${posix.basename(url)}\n`;
    routes[toRouteKey(getPublisherUrl({ ...source, path: source.checksumPath }))] = { text };
  };
  const findFile = (name: string) => bundle.files.find((file) => file.name === name && file.arch === PLATFORM.arch);
  for (const name of KUBERNETES_BINARIES)
    publishFile(locateKubernetesBinary(name, version, PLATFORM.arch), findFile(name));
  for (const [component, name] of Object.entries(ARTIFACT_NAMES)) {
    const file = findFile(name);
    if (file) publishFile(HOST_FILES[component](setVersion(component, file.version), PLATFORM.arch), file);
  }
  if (!findFile("crictl")) {
    const path = await packPlaceholderCrictl(gateway.directory);
    const file = { sha256: await computeFileSha256(path), offset: 0, size: (await stat(path)).size };
    publishFile(HOST_FILES.crictl(entry.components.crictl, PLATFORM.arch), file, path);
  }

  for (const image of bundle.images) {
    const component = IMAGE_COMPONENTS.find((name) => image.reference.includes(`${name}:`));
    const tagVersion = /:v?([\d.]+)[^/]*$/.exec(image.reference)?.[1] ?? "";
    const reference = component ? IMAGES[component](setVersion(component, tagVersion)) : image.reference;
    Object.assign(routes, await unpackImage(bundle, image, reference, gateway.directory));
  }
  await serveFiles(gateway, 443, routes);
  return catalog;
}

/** No distribution packages crictl. This one shows only that the archive is downloaded and installed. */
export async function packPlaceholderCrictl(directory: string): Promise<string> {
  const cwd = await mkdtemp(join(directory, "crictl-"));
  await writeFile(join(cwd, "crictl"), "#!/bin/sh\necho placeholder\n", { mode: 0o755 });
  await create({ file: `${cwd}.tar.gz`, cwd, gzip: true }, ["crictl"]);
  return `${cwd}.tar.gz`;
}

/** The routes of the registry API that a pull of `reference` takes. */
async function unpackImage(bundle: Bundle, image: BundleImage, reference: string, directory: string): Promise<Routes> {
  const cwd = await mkdtemp(join(directory, "image-"));
  await extract({ input: readBlob(bundle, image), cwd });
  const [root] = JSON.parse(await readFile(join(cwd, "index.json"), "utf8")).manifests;
  const parsed = parseImageReference(reference);
  const base = toRouteKey(getRepositoryUrl(parsed));
  const routes: Routes = {};
  for (const name of await readdir(join(cwd, "blobs/sha256"))) {
    const [digest, path] = [`sha256:${name}`, join(cwd, "blobs/sha256", name)];
    const route = { path, blob: { offset: 0, size: (await stat(path)).size } };
    routes[`${base}/blobs/${digest}`] = route;
    if (digest !== root.digest) continue;
    const manifest = { ...route, headers: { "content-type": root.mediaType, "docker-content-digest": digest } };
    for (const key of [digest, parsed.tag]) routes[`${base}/manifests/${key}`] = manifest;
  }
  return routes;
}

/** Copies the project to `directory`, and builds it there with `catalog`. Nothing else differs. */
export async function buildProject(directory: string, catalog: Catalog): Promise<void> {
  await mkdir(directory);
  for (const name of ["src", "scripts", "package.json", "tsconfig.json"])
    await cp(join(PROJECT, name), join(directory, name), { recursive: true });
  await symlink(join(PROJECT, "node_modules"), join(directory, "node_modules"));
  await writeFile(join(directory, "src/catalog/catalog.json"), JSON.stringify(catalog));
  await execa("node", ["scripts/build.ts"], { cwd: directory });
}
