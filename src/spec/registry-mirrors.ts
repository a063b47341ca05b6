import type { Spec } from "./schema.ts";

export const REGISTRY_CONFIG_DIRECTORY = "/etc/containerd/certs.d";

/** The host of a mirror, which is the key of its own entry in `registries`. */
export function getMirrorHost(mirrorUrl: string): string {
  return new URL(mirrorUrl).host;
}

export function listMirrors({ registries }: Pick<Spec, "registries">, registry: string): string[] {
  return registries[registry]?.mirrors ?? [];
}

/** Whether the pulls of `registry` share a request's credentials with another host: it has a mirror, or is one. */
export function isPartOfMirroring(spec: Pick<Spec, "registries">, registry: string): boolean {
  const mirrors = Object.values(spec.registries).flatMap(({ mirrors = [] }) => mirrors);
  return listMirrors(spec, registry).length > 0 || mirrors.map(getMirrorHost).includes(registry);
}

/** The root of a mirror's distribution API. A URL that has a `/v2` segment is that root already, as with Harbor's projects. */
export function getMirrorApiUrl(mirrorUrl: string): string {
  return new URL(mirrorUrl).pathname.split("/").includes("v2") ? mirrorUrl : `${mirrorUrl}/v2`;
}
