import type { Issue } from "../problem.ts";
import { getMirrorHost, REGISTRY_CONFIG_DIRECTORY } from "../registry-mirrors.ts";
import type { Spec } from "../schema.ts";
import { CRI, getValueAt } from "./overrides.ts";
import type { Rule } from "./rule.ts";

function* checkMirrors({ registries, artifacts }: Spec): Iterable<Issue> {
  const hasLogin = (host: string): boolean =>
    Boolean(
      registries[host]?.username || (artifacts.registry?.host.split("/")[0] === host && artifacts.registry.username),
    );
  for (const [registry, { mirrors = [] }] of Object.entries(registries)) {
    for (const [index, url] of mirrors.entries()) {
      if (!url.startsWith("http:")) continue;
      const host = getMirrorHost(url);
      const issue = { path: ["registries", registry, "mirrors", index], fix: "Serve it over HTTPS, with a caFile." };
      yield hasLogin(host)
        ? { ...issue, message: `the password for ${host} would be sent over plain HTTP` }
        : {
            ...issue,
            severity: "warning",
            message: "over plain HTTP, an image that has no digest can be replaced in transit",
          };
    }
  }
}

/** A mirror's entry is looked up by its URL's host, which never has the default port. */
function* checkDefaultPorts({ registries }: Spec): Iterable<Issue> {
  for (const [registry, { mirrors = [] }] of Object.entries(registries)) {
    for (const [index, url] of mirrors.entries()) {
      const host = getMirrorHost(url);
      const { username, caFile } = registries[`${host}:443`] ?? {};
      if (!url.startsWith("https:") || registries[host] || !(username || caFile)) continue;
      yield {
        path: ["registries", registry, "mirrors", index],
        message: `this mirror would not get the login or CA of ${host}:443, since a URL's default port is dropped`,
        fix: `Put them in an entry named ${host}.`,
      };
    }
  }
}

function* checkConfigPath(spec: Spec): Iterable<Issue> {
  const path = [...CRI, "registry", "config_path"];
  const directories = String(getValueAt(spec, path) ?? REGISTRY_CONFIG_DIRECTORY).split(":");
  const needsDirectory = Object.values(spec.registries).some(({ mirrors, caFile }) => mirrors?.length || caFile);
  if (!needsDirectory || directories.includes(REGISTRY_CONFIG_DIRECTORY)) return;
  const message = `containerd would not read the mirrors and CAs of registries, which are in ${REGISTRY_CONFIG_DIRECTORY}`;
  yield { path, message, fix: "Remove it, or add that directory.", uses: [["registries"]] };
}

export const registryRules: Rule[] = [checkMirrors, checkDefaultPorts, checkConfigPath];
