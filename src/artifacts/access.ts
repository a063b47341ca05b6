import { uniq } from "es-toolkit";
import type { SecretRef, Spec } from "../spec/index.ts";

/** A host's CA and proxy settings for downloads. */
export interface Access {
  ca?: string;
  proxyUrl?: string;
  noProxy: string[];
}

interface Credentials {
  /** The text of `artifacts.caFile`. */
  corporateCa?: string;
  secret: (reference: SecretRef) => string;
}

export interface Login {
  username: string;
  password: string;
}

export function buildDownloadAccess(spec: Spec, facts: Credentials, nodeNetworks: string[] = []): Access {
  const { proxy } = spec.artifacts;
  if (!proxy) return { ca: facts.corporateCa, noProxy: [] };
  const login = resolveLogin(proxy, facts);
  const credentials = login ? `${encodeURIComponent(login.username)}:${encodeURIComponent(login.password)}@` : "";
  const { podCidrs, serviceCidrs } = spec.network;
  const endpoint = spec.kubernetes.endpoint?.replace(/:\d+$/, "").replace(/[[\]]/g, "");
  const localNames = ["localhost", "127.0.0.1", "::1", ".svc", `.${spec.dns.domain}`, ...(endpoint ? [endpoint] : [])];
  return {
    ca: facts.corporateCa,
    proxyUrl: proxy.url.replace("://", () => `://${credentials}`),
    // Networks, not nodes, so that a new node does not restart every containerd.
    noProxy: uniq([...localNames, ...podCidrs, ...serviceCidrs, ...nodeNetworks, ...proxy.noProxy]),
  };
}

function resolveLogin(
  { username, password }: { username?: string; password?: SecretRef },
  facts: Credentials,
): Login | undefined {
  return username && password ? { username, password: facts.secret(password) } : undefined;
}

/** By registry host. */
export function getRegistryLogins({ artifacts, registries }: Spec, facts: Credentials): Record<string, Login> {
  const { registry } = artifacts;
  const entries = [
    ...Object.entries(registries),
    ...(registry ? [[registry.host.replace(/\/.*/, ""), registry] as const] : []),
  ];
  return Object.fromEntries(
    entries.flatMap(([host, settings]) => {
      const login = resolveLogin(settings, facts);
      return login ? [[host, login]] : [];
    }),
  );
}

export function buildProxyEnvironment({ proxyUrl, noProxy }: Access): Record<string, string> {
  if (!proxyUrl) return {};
  return { http_proxy: proxyUrl, https_proxy: proxyUrl, no_proxy: noProxy.join(",") };
}
