import { UsageError } from "../util/errors.ts";

export interface ImageReference {
  /** As written in a full reference, so `docker.io` for Docker Hub. */
  registry: string;
  repository: string;
  tag?: string;
  digest?: string;
}

const REFERENCE =
  /^(?:(localhost|[^/@]*[.:][^/@]*)\/)?([a-z\d][a-z\d._-]*(?:\/[a-z\d][a-z\d._-]*)*)(?::(\w[\w.-]*))?(?:@(sha256:[\da-f]{64}))?$/;

/** Parses `text` as container runtimes do: the defaults are Docker Hub, its `library` and `latest`. */
export function parseImageReference(text: string): ImageReference {
  const [, registry = "docker.io", path, tag, digest] = REFERENCE.exec(text) ?? [];
  if (!path) throw new UsageError(`${text} is not an image reference.`, { fix: "Write it as registry/name:tag." });
  const repository = registry === "docker.io" && !path.includes("/") ? `library/${path}` : path;
  return { registry, repository, tag: tag ?? (digest ? undefined : "latest"), digest };
}

/** As container runtimes list it. */
export function toFullReference(text: string): string {
  const { registry, repository, tag, digest } = parseImageReference(text);
  return `${registry}/${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}

/** The names of an imported image. The kubelet requests an image that has a digest by that digest alone. */
export function listImportNames({ registry, repository, tag, digest }: ImageReference): string[] {
  const name = `${registry}/${repository}`;
  if (!digest) return [`${name}:${tag}`];
  return [...(tag ? [`${name}:${tag}@${digest}`] : []), `${name}@${digest}`];
}

export function getRegistryApiHost(registry: string): string {
  return registry === "docker.io" ? "registry-1.docker.io" : registry;
}

export function getRepositoryUrl({ registry, repository }: ImageReference): string {
  return `https://${getRegistryApiHost(registry)}/v2/${repository}`;
}
