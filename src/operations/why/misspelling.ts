import { computeEditDistance } from "../../spec/suggest.ts";

/** The one of `names` that differs from `word` only by case or a typo. Stricter than a suggestion, as it refuses input. */
export function findMisspeltName(word: string, names: Iterable<string>): string | undefined {
  return [...names].find((name) => {
    const maxEditCount = name.length >= 10 ? 2 : 1;
    return (
      Math.abs(word.length - name.length) <= maxEditCount &&
      computeEditDistance(word.toLowerCase(), name.toLowerCase()) <= maxEditCount
    );
  });
}
