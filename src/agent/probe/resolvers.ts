import { Resolver } from "node:dns/promises";
import { PATHS } from "../../protocol/paths.ts";
import { MAX_NAMESERVER_COUNT } from "../../util/dns.ts";
import { readText } from "../files.ts";

export interface ResolverConfig {
  path: string;
  servers: string[];
  searchDomains: string[];
}

const HOST_RESOLV_CONF = "/etc/resolv.conf";
const NEGATIVE_RESPONSE_CODES = ["ENOTFOUND", "ENODATA", "EREFUSED"];

export function readResolverConfig(path: string): ResolverConfig {
  const text = readText(path) ?? "";
  const readValues = (key: string): string[] =>
    [...text.matchAll(new RegExp(`^\\s*${key}[ \\t]+([^#;\\n]+)`, "gm"))].map(([, value = ""]) => value.trim());
  const searchDomains = readValues("search").at(-1)?.split(/\s+/) ?? [];
  return {
    path,
    servers: readValues("nameserver"),
    searchDomains: searchDomains.map((domain) => domain.replace(/\.$/, "")).filter(Boolean),
  };
}

/** The file from which pods inherit their search domains, and DNS pods their upstream servers. */
export function readKubeletResolverConfig(): ResolverConfig {
  const path = /^resolvConf: ["']?([^"'\s]+)/m.exec(readText(PATHS.kubeletConfig) ?? "")?.[1];
  return readResolverConfig(path ?? HOST_RESOLV_CONF);
}

/**
 * Queries the servers in the host's /etc/resolv.conf, and no others. Returns each name's IPv4 addresses, which are none
 * for a negative response. A name is absent after a timeout or SERVFAIL.
 */
export async function lookUpNames({
  names,
  timeoutSeconds,
}: {
  names: string[];
  timeoutSeconds: number;
}): Promise<Record<string, string[]>> {
  const servers = readResolverConfig(HOST_RESOLV_CONF).servers.slice(0, MAX_NAMESERVER_COUNT);
  if (servers.length === 0) return {};
  const resolver = new Resolver({ timeout: 1000, tries: 2 });
  resolver.setServers(servers);
  const timer = setTimeout(() => resolver.cancel(), timeoutSeconds * 1000);
  const entries = names.map((name) =>
    resolver.resolve4(name).then(
      (addresses) => [[name, addresses]],
      ({ code }) => (NEGATIVE_RESPONSE_CODES.includes(code) ? [[name, []]] : []),
    ),
  );
  const addresses = Object.fromEntries((await Promise.all(entries)).flat());
  clearTimeout(timer);
  return addresses;
}
