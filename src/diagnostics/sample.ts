import { uniq } from "es-toolkit";

/** Up to this many nodes, every pair is probed. */
export const ALL_PAIRS_MAX_NODE_COUNT = 24;
/** With at most this many sources or targets, all pairs cost no more than a sample. */
const SMALL_GROUP_SIZE = 6;

/**
 * The pairs to probe, none of a node with itself. Each source and each target is in several, near and far in the
 * list. Within one list, each pair comes with its reverse, so that a fault in one direction can be told apart.
 */
export function samplePairs<T>(sources: T[], targets: T[]): [from: T, to: T][] {
  const maxLength = Math.max(sources.length, targets.length);
  const isSmall = maxLength <= ALL_PAIRS_MAX_NODE_COUNT || Math.min(sources.length, targets.length) <= SMALL_GROUP_SIZE;
  const steps = [1, Math.floor(maxLength / 5), Math.floor((2 * maxLength) / 5)].flatMap((step) => [
    step,
    maxLength - step,
  ]);
  const targetsBySource = sources.map((): T[] => (isSmall ? targets : []));
  for (let offset = 0; !isSmall && offset < maxLength; offset++) {
    for (const step of steps)
      targetsBySource[offset % sources.length]?.push(targets[((offset + step) % maxLength) % targets.length] as T);
  }
  return sources.flatMap((from, index) =>
    uniq(targetsBySource[index] ?? [])
      .filter((to) => to !== from)
      .map((to): [T, T] => [from, to]),
  );
}

/** `count` consecutive items, from an index that advances with `round`, so that all are eventually selected. */
export function takeRoundRobin<T>(items: T[], round: number, count: number): T[] {
  if (items.length <= count) return items;
  return Array.from({ length: count }, (_, index) => items[(round * count + index) % items.length] as T);
}
