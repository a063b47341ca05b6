import { type Family, getFamily, parseCidr } from "../util/address.ts";

export const FAMILIES: Family[] = [4, 6];

export function filterByFamily(family: Family, ranges: string[]): string[] {
  return ranges.filter((range) => getFamily(range) === family);
}

/** Sorts `ranges` and drops nested ones: nftables rejects them, and AWS counts them toward its quota. */
export function removeNestedRanges(ranges: string[]): string[] {
  const sorted = ranges
    .map((text) => ({ text, ...parseCidr(text) }))
    .sort((a, b) => a.family - b.family || Number(a.first - b.first) || a.prefix - b.prefix);
  const outermost: typeof sorted = [];
  for (const range of sorted) {
    const previous = outermost.at(-1);
    if (previous?.family !== range.family || previous.last < range.first) outermost.push(range);
  }
  return outermost.map(({ text }) => text);
}
