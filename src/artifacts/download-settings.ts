import { mapValues } from "es-toolkit";
import type { Spec } from "../spec/index.ts";
import { readCa, readSecret } from "../spec/secrets.ts";
import { UsageError } from "../util/errors.ts";
import { buildDownloadAccess, getRegistryLogins } from "./access.ts";
import type { DownloadSettings } from "./download.ts";

/** This machine's download settings for `spec`. Without `artifacts.proxy`, HTTPS_PROXY and NO_PROXY apply. */
export function buildDownloadSettings(spec: Spec, signal?: AbortSignal): DownloadSettings {
  const { caFile, proxy } = spec.artifacts;
  const facts = { corporateCa: caFile && readCa(caFile), secret: readSecret };
  return {
    ...buildDownloadAccess(spec, facts),
    ...(proxy ? {} : getAmbientProxy()),
    logins: getRegistryLogins(spec, facts),
    registries: mapValues(spec.registries, ({ mirrors, caFile }, registry) => ({
      mirrors,
      ca: caFile && readCa(caFile, `registries.${registry}.caFile`),
    })),
    signal,
  };
}

export function getAmbientProxy(): Partial<DownloadSettings> {
  const { https_proxy, HTTPS_PROXY, no_proxy, NO_PROXY } = process.env;
  const configuredProxy = https_proxy || HTTPS_PROXY;
  if (!configuredProxy) return {};
  const proxyUrl = configuredProxy.includes("://") ? configuredProxy : `http://${configuredProxy}`;
  if (!URL.canParse(proxyUrl))
    throw new UsageError("HTTPS_PROXY is not a URL.", { fix: "Write it as http://host:port." });
  return { proxyUrl, noProxy: (no_proxy || NO_PROXY || "").split(/[\s,]+/).filter(Boolean) };
}
