import type { V1IPBlock } from "@kubernetes/client-node";
import ipaddr from "ipaddr.js";
import { ADDRESS_BITS, type Family, isCidr, parseCidr } from "../util/address.ts";

export interface AddressRange {
  family: Family;
  first: bigint;
  last: bigint;
}

/** The API server accepts leading zeros, which it parses as decimal, and IPv4 written as IPv6. */
export function readCidr(text: string): AddressRange | undefined {
  const cidr = text.replace(/(?<=^|[./]|:(?=\d+\.))0+(?=\d+(?:[./]|$))/g, "");
  if (!cidr.includes(":")) return isCidr(cidr) ? parseCidr(cidr) : undefined;
  if (!ipaddr.IPv6.isValidCIDR(cidr) || cidr.includes("%")) return undefined;
  const [address, prefix] = ipaddr.IPv6.parseCIDR(cidr);
  const mappedPrefix = prefix - (ADDRESS_BITS[6] - ADDRESS_BITS[4]);
  return parseCidr(
    address.isIPv4MappedAddress() && mappedPrefix >= 0
      ? `${address.toIPv4Address()}/${mappedPrefix}`
      : `${address.toNormalizedString()}/${prefix}`,
  );
}

/** Returns the ranges that an ipBlock matches, or none if `cidr` or an `except` entry is invalid. */
export function toAddressRanges({ cidr, except = [] }: V1IPBlock): AddressRange[] {
  const blockRange = readCidr(cidr);
  const exceptions = except.flatMap((text) => readCidr(text) ?? []);
  if (!blockRange || exceptions.length < except.length) return [];
  const { family, last } = blockRange;
  const ranges: AddressRange[] = [];
  let { first } = blockRange;
  for (const exception of mergeRanges(
    exceptions.filter((exception) => exception.family === family && exception.first <= last),
  )) {
    if (exception.first > first) ranges.push({ family, first, last: exception.first - 1n });
    if (exception.last >= first) first = exception.last + 1n;
  }
  return first <= last ? [...ranges, { family, first, last }] : ranges;
}

/** Sorts `ranges` and merges those that overlap or are adjacent. */
export function mergeRanges(ranges: readonly AddressRange[]): AddressRange[] {
  const merged: AddressRange[] = [];
  for (const { family, first, last } of ranges.toSorted((a, b) => a.family - b.family || Number(a.first - b.first))) {
    const previous = merged.at(-1);
    if (previous?.family !== family || first > previous.last + 1n) merged.push({ family, first, last });
    else if (last > previous.last) previous.last = last;
  }
  return merged;
}

export function coversRange(ranges: readonly AddressRange[], inner: AddressRange): boolean {
  return ranges.some(
    ({ family, first, last }) => family === inner.family && first <= inner.first && inner.last <= last,
  );
}
