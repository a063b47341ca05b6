/** What a benchmark's default export resolves to. `ours` and `baseline` are costs in one unit: lower is better. */
export interface Measurement {
  ours: number;
  baseline: number;
  /** Above 1 means that Hawser is ahead. `baseline / ours` unless given. */
  ratio?: number;
  [extra: string]: unknown;
}

export function computeMedian(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [sorted[Math.ceil(sorted.length / 2) - 1], sorted[Math.floor(sorted.length / 2)]];
  if (low === undefined || high === undefined) throw new RangeError("there is no median of no values");
  return (low + high) / 2;
}

export async function measureSeconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}
