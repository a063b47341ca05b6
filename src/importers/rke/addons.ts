import { posix } from "node:path";
import { kebabCase } from "es-toolkit";
import type { Draft } from "../draft.ts";
import { convertLogin } from "../registries.ts";
import type { Setting } from "../setting.ts";

const PASSWORD_VARIABLE = "REGISTRY_PASSWORD";

export function convertRegistries(draft: Draft, registries: Setting): void {
  const defaultRegistry = registries.items().find((registry) => registry.get("is_default").flag());
  for (const other of registries.items().filter((registry) => registry !== defaultRegistry)) {
    // An entry without a URL is Docker Hub's.
    const url = other.get("url").isSet ? other.get("url").text() : "docker.io";
    if (url) convertLogin(draft, url, other.get("user"), other.get("password"));
  }
  if (!defaultRegistry) return;
  const host =
    defaultRegistry
      .get("url")
      .text()
      ?.replace(/^https?:\/\//, "") ?? "docker.io";
  const username = defaultRegistry.get("user").text();
  defaultRegistry
    .get("password")
    .skip(`the value is a secret; put it in the environment variable ${PASSWORD_VARIABLE}`);
  draft.carry("artifacts.registry", defaultRegistry, {
    host,
    username,
    password: username && { env: PASSWORD_VARIABLE },
  });
  defaultRegistry.note("the registry must now serve Hawser's images under their upstream paths, not Rancher's");
}

export function convertAddons(draft: Draft, root: Setting): void {
  const names = new Set([String(draft.value("network.plugin"))]);
  const appendAddon = (stem: string, source: object): void => {
    const base =
      kebabCase(stem.replace(/[^a-z\d]+/gi, " "))
        .slice(0, 45)
        .replace(/-$/, "") || "addon";
    const name = names.has(base) ? `${base}-${names.size}` : base;
    names.add(name);
    draft.append("addons", { name, ...source });
  };
  // Any line of a manifest may contain a password, so these are written to a separate file or omitted.
  const inline = root.get("addons");
  const { addonsFile } = draft.options;
  if (addonsFile && inline.isSet && typeof inline.tree.value === "string") {
    inline.accept();
    draft.inlineAddons = `${inline.tree.value.trimEnd()}\n`;
    appendAddon("inline", { path: addonsFile });
  } else
    inline.skip(
      "inline manifests may contain secrets; --save-addons FILE puts them in a file and lists it under addons",
      "high",
    );

  for (const item of root.get("addons_include").items()) {
    const location = item.text();
    if (location)
      appendAddon(posix.parse(location).name, /^https?:/.test(location) ? { url: location } : { path: location });
  }
}
