import type { AddonSpec } from "../../spec/index.ts";
import type { ReleaseSource } from "../release.ts";
import type { Component } from "../types.ts";

export const addons: Component = {
  releases: ({ spec }) =>
    spec.addons.map((addon) => {
      const { name, namespace, values, valuesFiles, patches, mirrorImages } = addon;
      return {
        name,
        namespace,
        source: getReleaseSource(addon),
        values,
        valuesFiles,
        patches,
        mirrorImages,
        essential: false,
      };
    }),
};

function getReleaseSource(addon: AddonSpec): ReleaseSource {
  const { path, url, repo, chart, version, sha256, username, password, objects = [] } = addon;
  const login = username && password ? { login: { username, password } } : {};
  const pin = sha256 ? { sha256 } : {};
  if (path) return { path };
  if (url) return { url, ...pin };
  return repo && chart && version ? { repo, chart, version, ...pin, ...login } : { objects };
}
