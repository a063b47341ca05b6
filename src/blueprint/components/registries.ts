/** How a host's pulls use `registries`. */
import { mapKeys, pickBy } from "es-toolkit";
import { stringify } from "smol-toml";
import { getRegistryLogins } from "../../artifacts/access.ts";
import { getRegistryApiHost } from "../../artifacts/image-reference.ts";
import { PATHS, UNITS } from "../../protocol/paths.ts";
import {
  getMirrorApiUrl,
  getMirrorHost,
  isPartOfMirroring,
  listMirrors,
  REGISTRY_CONFIG_DIRECTORY,
} from "../../spec/registry-mirrors.ts";
import { toJson } from "../../util/formats.ts";
import type { Settings } from "../../util/merge.ts";
import type { Context, HostFile } from "../types.ts";

/**
 * containerd's `registry` table. containerd offers the credentials of a pull request to every mirror that asks for
 * some, so a registry with mirrors has its login here, where it is looked up by host, and not in the kubelet's file.
 */
export function buildRegistrySettings({ spec, facts }: Context): Settings {
  const configs = Object.entries(getRegistryLogins(spec, facts))
    .filter(([registry]) => isPartOfMirroring(spec, registry))
    .map(([registry, auth]) => [getRegistryApiHost(registry), { auth }]);
  return {
    config_path: REGISTRY_CONFIG_DIRECTORY,
    ...(configs.length > 0 && { configs: Object.fromEntries(configs) }),
  };
}

export function buildRegistryFiles(context: Context): HostFile[] {
  const hostFiles = Object.keys(context.spec.registries).flatMap((registry) => buildHostFiles(context, registry));
  return [...hostFiles, ...buildKubeletLoginFiles(context)];
}

const getCaPath = (registry: string): string => `${REGISTRY_CONFIG_DIRECTORY}/${registry}/ca.crt`;

function buildHostFiles({ spec, facts }: Context, registry: string): HostFile[] {
  const { mirrors = [], caFile } = spec.registries[registry] ?? {};
  if (mirrors.length === 0 && !caFile) return [];
  const getTrust = (host: string): Settings => (spec.registries[host]?.caFile ? { ca: getCaPath(host) } : {});
  const mirrorTables = mirrors.map((url) => [
    getMirrorApiUrl(url),
    { capabilities: ["pull", "resolve"], override_path: true, ...getTrust(getMirrorHost(url)) },
  ]);
  const server = `https://${getRegistryApiHost(registry)}`;
  const content = stringify({ server, ...getTrust(registry), host: Object.fromEntries(mirrorTables) });
  const hasLoginAndMirrors = mirrors.length > 0 && registry in getRegistryLogins(spec, facts);
  return [
    ...(caFile ? [{ path: getCaPath(registry), content: facts.readCa(caFile, `registries.${registry}.caFile`) }] : []),
    {
      path: `${REGISTRY_CONFIG_DIRECTORY}/${registry}/hosts.toml`,
      content: `${content.trimEnd()}\n`,
      // The kubelet caches its logins for five minutes, and containerd uses this file from the next pull on.
      ...(hasLoginAndMirrors && { restarts: [UNITS.kubelet], deferredUntil: UNITS.kubelet }),
    },
  ].map((file) => ({ ...file, userDefined: true }));
}

function buildKubeletLoginFiles({ spec, facts }: Context): HostFile[] {
  const logins = pickBy(getRegistryLogins(spec, facts), (_, registry) => listMirrors(spec, registry).length === 0);
  // The kubelet looks up Docker Hub credentials under the legacy name index.docker.io.
  const auths = mapKeys(logins, (_, registry) => (registry === "docker.io" ? "index.docker.io" : registry));
  if (Object.keys(auths).length === 0) return [];
  return [
    { path: `${PATHS.kubelet}/config.json`, content: toJson({ auths }), secret: true, restarts: [UNITS.kubelet] },
  ];
}
