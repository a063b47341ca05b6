import { getPathKey } from "../diagnosis/fold.ts";
import { groupValues } from "../group.ts";
import type { Outcome, Report, Result } from "../types.ts";

export type State = Outcome["status"];

/** Failed if any result failed; passed only if at least one probe ran. */
export function getCellState(results: Result[]): State {
  if (results.some(({ status }) => status === "failed")) return "failed";
  return results.some(({ status }) => status === "passed") ? "passed" : "skipped";
}

export interface Cell {
  from: string;
  to: string;
  state: State;
  results: Result[];
}

/** The paths between nodes that were probed, by `getPathKey`. There are a few for each node, however many nodes. */
export function buildCells({ results, nodes }: Report): Map<string, Cell> {
  const names = new Set(nodes.map(({ name }) => name));
  const nodeResults = results.filter(({ from, to = "" }) => names.has(from) && names.has(to));
  return new Map(
    [...groupValues(nodeResults, getPathKey)].map(([path, pathResults]) => [
      path,
      {
        from: pathResults[0]?.from ?? "",
        to: pathResults[0]?.to ?? "",
        state: getCellState(pathResults),
        results: pathResults,
      },
    ]),
  );
}

export function countResults(results: Result[]): Record<State, number> {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const { status } of results) counts[status]++;
  return counts;
}
