import { BlockList, isIP } from "node:net";

/** Whether a NO_PROXY list (`*`, addresses, CIDRs, domains with their subdomains, each with a port or not) matches `url`. */
export function bypassesProxy(url: URL, noProxy: readonly string[]): boolean {
  const host = stripBrackets(url.hostname);
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  return noProxy.some((raw) => {
    const entry = raw.trim().toLowerCase();
    if (entry === "*") return true;
    const [, name = entry, entryPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
    if (entryPort !== port) return false;
    if (isIP(host)) return isInRange(host, stripBrackets(name));
    const domain = name.replace(/^\*?\./, "");
    return host === domain || host.endsWith(`.${domain}`);
  });
}

function stripBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

function isInRange(address: string, range: string): boolean {
  const [base = "", prefix] = range.split("/");
  if (isIP(base) !== isIP(address)) return false;
  const [family, bits] = isIP(base) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const length = Number(prefix ?? bits);
  if (!Number.isInteger(length) || length < 0 || length > bits) return false;
  const list = new BlockList();
  list.addSubnet(base, length, family);
  return list.check(address, family);
}
