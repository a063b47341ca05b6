import { createHash } from "node:crypto";

/** The nftables keywords for each address family. */
export const IP = { 4: "ip", 6: "ip6" } as const;
export const ADDRESS_TYPE = { 4: "ip saddr", 6: "ip6 saddr" } as const;

export const NEIGHBOUR_DISCOVERY = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }";

/** Names are hashes, so that no user input reaches the ruleset, and identical `content` is shared. */
export function deriveName(kind: string, content: string): string {
  return `${kind}_${createHash("sha256").update(content).digest("hex").slice(0, 24)}`;
}

export function formatSetMark(bits: number): string {
  return `meta mark set meta mark | ${bits}`;
}

export function formatClearMark(bits: number): string {
  return `meta mark set meta mark & ${~bits >>> 0}`;
}
