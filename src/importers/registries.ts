/** Mirrors, logins and CAs of image registries. */
import { snakeCase, union } from "es-toolkit";
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

/** Returns the key under `registries` for a URL or a host. */
export function toRegistryHost(text: string): string {
  const [host = ""] = text
    .toLowerCase()
    .replace(/^https?:\/\//, "")
    .split("/");
  return /^(index|registry-1)\.docker\.io$/.test(host) ? "docker.io" : host;
}

const getEntry = (draft: Draft, host: string): { mirrors?: string[] } =>
  new Map(Object.entries<object>(Object(draft.value("registries")))).get(host) ?? {};

function updateEntry(draft: Draft, host: string, settings: object): void {
  const entry = { ...getEntry(draft, host), ...settings };
  draft.assume({ registries: { ...Object(draft.value("registries")), [host]: entry } });
}

/** `urls` holds the mirrors of `registry`, in order. */
export function convertMirrors(draft: Draft, registry: string, urls: Setting): void {
  if (["*", "_default"].includes(registry)) {
    urls.skip("`registries` has no wildcard; list the mirror under each registry that it serves", "high");
    return;
  }
  const host = toRegistryHost(registry);
  const mirrors = urls
    .texts()
    .map((url) => (url.includes("://") ? url : `https://${url}`).replace(/\/$/, ""))
    // The registry itself is always tried last.
    .filter((url) => !(/^https:\/\/[^/]+$/.test(url) && toRegistryHost(url) === host));
  if (mirrors.length > 0) updateEntry(draft, host, { mirrors: union(getEntry(draft, host).mirrors ?? [], mirrors) });
}

export function convertLogin(draft: Draft, registry: string, user: Setting, password: Setting): void {
  const [host, username] = [toRegistryHost(registry), user.text()];
  if (!username) {
    password.skip("the value is a secret; add the login under registries", "high");
    return;
  }
  const env = `REGISTRY_PASSWORD_${snakeCase(host).toUpperCase()}`;
  updateEntry(draft, host, { username, password: { env } });
  password.skip(`the value is a secret; put it in the environment variable ${env}`);
}

/** `caFile` is a path on the old hosts. */
export function convertTls(draft: Draft, registry: string, caFile: Setting, skipVerify: Setting): void {
  const host = toRegistryHost(registry);
  if (skipVerify.flag()) skipVerify.skip(`Hawser verifies every registry; set the caFile of ${host}`, "high");
  if (!caFile.isSet) return;
  const localFile = `${host.replace(/[^\w.]+/g, "-")}-ca.crt`;
  updateEntry(draft, host, { caFile: localFile });
  caFile.accept();
  caFile.note(`save this CA certificate as ${localFile}, which \`registries\` names`, "high");
}

/** The `mirrors` of RKE2's registries.yaml, which Cluster API embeds too. */
export function convertRke2Mirrors(draft: Draft, mirrors: Setting): void {
  for (const [registry, mirror] of mirrors.entries()) {
    if (mirror.get("rewrite").isSet) mirror.skip("Hawser does not rewrite image names for a mirror", "high");
    else convertMirrors(draft, registry, mirror.get("endpoint"));
  }
}
