import { groupBy, sumBy, uniq } from "es-toolkit";
import type { Audience, Grant } from "../../../policy/grants.ts";

/** The segments may be `factor` times the size of the grants, plus a negligible `base`. */
const BUDGET = { factor: 8, base: 512 };

export interface Segment {
  first: number;
  last: number;
  /** Segments of the same grants share one array. */
  audiences: Audience[];
}

const getAudienceSize = (audiences: Audience[]): number =>
  sumBy(audiences, (audience) => (Array.isArray(audience) ? audience.length : 1));

/**
 * Splits one protocol's overlapping port ranges into disjoint ones, each with all of its audiences. Returns undefined
 * if the result would exceed `BUDGET`.
 */
export function splitIntoSegments(grants: Required<Grant>[]): Segment[] | undefined {
  const ranges = grants.flatMap(({ ports, audiences }, index) =>
    ports.map((range) => ({ ...range, audiences, index })),
  );
  const rangesByStart = groupBy(ranges, ({ first }) => first);
  const boundaries = uniq(ranges.flatMap(({ first, last }) => [first, last + 1])).sort((a, b) => a - b);
  const size = ranges.length + getAudienceSize(grants.flatMap(({ audiences }) => audiences));
  let budget = BUDGET.base + BUDGET.factor * size;
  const audiencesByGrants = new Map<string, Audience[]>();
  const segments: Segment[] = [];
  let activeRanges: typeof ranges = [];
  for (const [boundaryIndex, first] of boundaries.entries()) {
    activeRanges = [...activeRanges.filter(({ last }) => last >= first), ...(rangesByStart[first] ?? [])];
    if (activeRanges.length === 0) continue;
    const key = activeRanges.map(({ index }) => index).join();
    const cached = audiencesByGrants.get(key);
    const audiences = cached ?? activeRanges.flatMap(({ audiences }) => audiences);
    budget -= cached ? activeRanges.length : getAudienceSize(audiences);
    if (budget < 0) return undefined;
    audiencesByGrants.set(key, audiences);
    segments.push({ first, last: (boundaries[boundaryIndex + 1] ?? 0) - 1, audiences });
  }
  return segments;
}
