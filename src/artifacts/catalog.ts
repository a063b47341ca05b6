/** The files and images that a spec selects, with the URLs from which its hosts download them. */
import { CATALOG } from "../catalog/index.ts";
import {
  ARTIFACT_NAMES,
  type FileSource,
  getPublisherUrl,
  HOST_FILES,
  type HostComponent,
  IMAGES,
  type ImageComponent,
  type KUBERNETES_BINARIES,
  locateKubernetesBinary,
  PUBLISHERS,
} from "../catalog/sources.ts";
import { PATHS } from "../protocol/paths.ts";
import type { Spec } from "../spec/index.ts";
import { getVersions } from "../spec/versions.ts";
import type { Arch, Artifact } from "./types.ts";

export const PROBE_IMAGE = "docker.io/library/busybox:1.37.0";

const INSTALL_TARGETS: Record<HostComponent, Artifact["install"]> = {
  containerd: { directory: PATHS.bin },
  runc: { path: `${PATHS.bin}/runc` },
  cniPlugins: { directory: PATHS.cniBin },
  crictl: { directory: PATHS.bin, only: ["crictl"] },
  etcd: { directory: PATHS.bin, only: ["etcdctl", "etcdutl"] },
  node: { directory: PATHS.runtime },
};

function getMirroredUrl(spec: Spec, { publisher }: FileSource, path: string): string {
  return (spec.artifacts.mirrors[publisher] ?? PUBLISHERS[publisher]) + path;
}

/** The pinned SHA-256 applies whichever mirror serves the file. */
export function resolveSource(spec: Spec, source: FileSource): { url: string; sha256?: string } {
  const sha256 = CATALOG.sha256[getPublisherUrl(source)];
  return { url: getMirroredUrl(spec, source, source.path), ...(sha256 && { sha256 }) };
}

export function resolveDownload(
  spec: Spec,
  source: Required<FileSource>,
): Pick<Artifact, "url" | "checksumUrl" | "sha256"> {
  return { ...resolveSource(spec, source), checksumUrl: getMirroredUrl(spec, source, source.checksumPath) };
}

export function getKubernetesBinary(spec: Spec, name: (typeof KUBERNETES_BINARIES)[number], arch: Arch): Artifact {
  const { version } = spec.kubernetes;
  const download = resolveDownload(spec, locateKubernetesBinary(name, version, arch));
  return { name, version, arch, ...download, install: { path: `${PATHS.bin}/${name}` } };
}

export function getHostArtifact(
  spec: Spec,
  component: HostComponent,
  arch: Arch,
  version: string = getVersions(spec)[component],
): Artifact {
  const download = resolveDownload(spec, HOST_FILES[component](version, arch));
  return { name: ARTIFACT_NAMES[component], version, arch, ...download, install: INSTALL_TARGETS[component] };
}

/** Where hosts pull an upstream image from: the private registry, if there is one, under the same path. */
export function toMirroredImage(spec: Spec, upstream: string): string {
  const registry = spec.artifacts.registry?.host;
  return registry ? upstream.replace(/^[^/]+/, () => registry) : upstream;
}

export function getKubernetesRepository(spec: Spec): string {
  return toMirroredImage(spec, "registry.k8s.io");
}

export function getKubernetesImage(spec: Spec, executable: string): string {
  return `${getKubernetesRepository(spec)}/${executable}:v${spec.kubernetes.version}`;
}

export function getPinnedImage(spec: Spec, name: ImageComponent | "probe"): string {
  const replacements: Partial<Record<typeof name, string>> = spec.artifacts.images;
  return (
    replacements[name] ?? toMirroredImage(spec, name === "probe" ? PROBE_IMAGE : IMAGES[name](getVersions(spec)[name]))
  );
}
