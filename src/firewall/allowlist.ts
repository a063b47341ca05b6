import { sortBy, uniqBy } from "es-toolkit";
import type { NodeInfo } from "../protocol/agent-config.ts";
import { cidrContains, isAddress, toCanonicalAddress } from "../util/address.ts";
import { computeSha256 } from "../util/checksum.ts";
import type { AllowlistEntry } from "./types.ts";

/** A manually joined node reports its own addresses, so they are validated and restricted to `joinCidrs` if set. */
export function buildAllowlist(nodes: NodeInfo[], joinCidrs: string[]): AllowlistEntry[] {
  const canJoin = (address: string): boolean =>
    joinCidrs.length === 0 || joinCidrs.some((range) => cidrContains(range, address));
  return nodes.flatMap(({ declared, addresses, controlPlane }) =>
    addresses
      .filter((address) => isAddress(address) && (declared || canJoin(address)))
      .map((address) => ({ address: toCanonicalAddress(address), controlPlane })),
  );
}

/** Returns the entries sorted and deduplicated by address. */
export function mergeAllowlists(...lists: AllowlistEntry[][]): AllowlistEntry[] {
  const sorted = sortBy(lists.flat(), ["address", ({ controlPlane }) => !controlPlane]);
  return uniqBy(sorted, ({ address }) => address);
}

const getEntryKey = ({ address, controlPlane }: AllowlistEntry): string => `${address} ${controlPlane}`;

export function subtractAllowlist(entries: AllowlistEntry[], excluded: AllowlistEntry[]): AllowlistEntry[] {
  const excludedKeys = new Set(excluded.map(getEntryKey));
  return entries.filter((entry) => !excludedKeys.has(getEntryKey(entry)));
}

/** Lets a host report its allowlist without sending one entry per node. */
export function digestAllowlists(...lists: AllowlistEntry[][]): string {
  const keys = mergeAllowlists(...lists).map(getEntryKey);
  return computeSha256(keys.join("\n"));
}
