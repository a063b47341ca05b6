import { uniq } from "es-toolkit";
import type { Plan } from "../execute/describe-plan.ts";
import { type Change, IMPACTS } from "../util/change.ts";
import { printNote } from "./output.ts";
import { formatTable } from "./table.ts";

const MAX_NAMED_COUNT = 8;
const ACTION_SYMBOLS: Record<Change["action"], string> = {
  create: "+",
  install: "+",
  start: "+",
  update: "~",
  run: "~",
  delete: "-",
  restart: "!",
  drain: "!",
};

const formatCount = (count: number): string => `${count} change${count === 1 ? "" : "s"}`;

function formatNames(names: string[]): string {
  const hiddenCount = names.length - MAX_NAMED_COUNT;
  return hiddenCount > 1 ? `${names.slice(0, MAX_NAMED_COUNT).join(", ")} and ${hiddenCount} more` : names.join(", ");
}

/** One row per impact and group of nodes with identical changes, highest impact first. Lists every deletion. */
export function formatSummary(changes: Change[]): string {
  const rows = IMPACTS.toReversed().flatMap((impact) => {
    const byNode = Map.groupBy(
      changes.filter((change) => change.impact === impact),
      ({ node }) => node ?? "(cluster)",
    );
    const descriptions = [...byNode].flatMap(([node, groupedChanges]) => {
      const actions = uniq(
        groupedChanges.map(({ action, target }) => (action === "drain" ? action : `${action} ${target}`)),
      );
      const texts =
        impact === "none"
          ? [formatCount(groupedChanges.length)]
          : impact === "delete"
            ? actions
            : [formatNames(actions)];
      return texts.map((text) => ({ node, text }));
    });
    return [...Map.groupBy(descriptions, ({ text }) => text)].map(([text, group]) => [
      impact,
      formatNames(group.map(({ node }) => node)),
      text,
    ]);
  });
  return formatTable([["IMPACT", "NODES", "CHANGES"], ...rows]);
}

/** Changes by step. Steps with the same changes are shown once. */
export function formatChanges(changes: Change[], { diffs }: { diffs: "none" | "changed" | "all" }): string {
  const formatChange = ({ action, target, diff }: Change): string[] => {
    const isShown = diff && (diffs === "all" || (diffs === "changed" && action === "update"));
    const diffLines = isShown ? diff.trimEnd().split("\n") : [];
    return [`  ${ACTION_SYMBOLS[action]} ${action} ${target}`, ...diffLines.map((line) => `      ${line}`)];
  };
  const steps = [...Map.groupBy(changes, ({ step }) => step)].map(([id, groupedChanges]) => ({
    id,
    text: groupedChanges.flatMap(formatChange).join("\n"),
  }));
  return [...Map.groupBy(steps, ({ text }) => text)]
    .flatMap(([text, group]) => [group.map(({ id }) => id).join(", "), text])
    .join("\n");
}

const isAddition = ({ action, diff }: Change): boolean =>
  action === "create" || action === "install" || (action === "update" && !diff);

/** The summary, then the steps. Additions in steps without impact (all, on a new cluster) are hidden unless `full`. */
export function formatPlan(changes: Change[], { full }: { full?: boolean }): string {
  const stepsWithImpact = new Set(changes.filter(({ impact }) => impact !== "none").map(({ step }) => step));
  const shown = changes.filter((change) => full || stepsWithImpact.has(change.step) || !isAddition(change));
  const foldedCount = changes.length - shown.length;
  return [
    formatSummary(changes),
    formatChanges(shown, { diffs: full ? "all" : "changed" }),
    foldedCount > 0 && `--full lists ${foldedCount} more.`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export function printCaveats({ notes, skipped }: Plan): void {
  for (const text of notes) printNote(text);
  for (const { node, reason } of skipped)
    printNote(`${node} is skipped: ${reason}. A later \`hawser up\` catches it up.`);
}
