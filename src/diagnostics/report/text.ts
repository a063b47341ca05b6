import { getPathKey } from "../diagnosis/fold.ts";
import { formatCount, formatList, toPrintable } from "../format.ts";
import { groupValues } from "../group.ts";
import { type Finding, PROBES, type Report } from "../types.ts";
import { buildCells, countResults, type State } from "./matrix.ts";

export interface TextOptions {
  columns?: number;
  color?: boolean;
}

const STATE_LABELS: Record<State, string> = { passed: "ok", failed: "FAIL", skipped: "skip" };
const MARKS: Record<State, string> = { passed: "+", failed: "X", skipped: "-" };
const COLORS: Record<State, number> = { passed: 32, failed: 31, skipped: 33 };
const EVIDENCE_LINES = 3;
const MAX_LISTED_NODES = 10;

type Colorize = (state: State, text: string) => string;

export const formatNote = (note: string): string => `Note: ${toPrintable(note)}`;

export function formatSummary({ findings, results, nodes, mode, seconds }: Report): string {
  const { passed, failed } = countResults(results);
  const probes =
    failed > 0
      ? `${failed} of ${formatCount(passed + failed, "probe")} failed`
      : `${formatCount(passed, "probe")} passed`;
  const verdict = findings.length > 0 ? formatCount(findings.length, "finding") : "No findings";
  return `${verdict}: ${probes} on ${formatCount(nodes.length, mode === "preflight" ? "unprovisioned host" : "node")}, in ${seconds.toFixed(1)} s.`;
}

/** A report for a terminal. The findings come last, so that they stay on screen. */
export function formatReport(report: Report, { columns = 100, color = false }: TextOptions = {}): string {
  const colorize: Colorize = (state, text) => (color ? `\x1b[${COLORS[state]}m${text}\x1b[0m` : text);
  const skips = [...groupValues(report.skipped, ({ nodes, reason }) => `${nodes} ${reason}`).values()].map((group) => {
    const { nodes = [], reason } = group[0] ?? {};
    const location = nodes.length > 0 ? ` on ${formatList(nodes)}` : "";
    return toPrintable(`Skipped${location}: ${formatList(group.map(({ probe }) => probe))} (${reason})`);
  });
  return [
    formatMatrix(report, columns, colorize),
    formatProbeCounts(report, colorize),
    skips,
    report.notes.map(formatNote),
    ...report.findings.map((finding) => formatFinding(finding, colorize)),
    [formatSummary(report)],
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map((line) => line.trimEnd()).join("\n"))
    .join("\n\n");
}

/** With names over the columns if they fit, else one character to a node, else only the nodes that fail most. */
function formatMatrix(report: Report, columns: number, colorize: Colorize): string[] {
  const cells = buildCells(report);
  if (cells.size === 0) return [];
  const names = report.nodes.map(({ name }) => name);
  const corner = "from \\ to";
  const margin = names.reduce((maxWidth, { length }) => Math.max(maxWidth, length), corner.length) + 2;
  const formatRow = (from: string, formatCell: (state: State | undefined, to: string) => string): string =>
    names.map((to) => formatCell(cells.get(getPathKey({ from, to }))?.state, to)).join("");
  const padCell = (text: string, to: string): string => text.padEnd(Math.max(4, to.length) + 2);

  const header = corner.padEnd(margin) + names.map((name) => padCell(name, name)).join("");
  if (header.length <= columns) {
    const formatCell = (state: State | undefined, to: string): string =>
      state ? padCell(STATE_LABELS[state], to).replace(/\S+/, (word) => colorize(state, word)) : padCell(".", to);
    return [
      toPrintable(header),
      ...names.map((from) => toPrintable(from).padEnd(margin) + formatRow(from, formatCell)),
    ];
  }
  if (4 + margin + names.length <= columns) {
    const ruler = names.map((_, index) => (index % 5 === 0 ? String(index + 1).padEnd(5) : "")).join("");
    const formatCell = (state: State | undefined): string => (state ? colorize(state, MARKS[state]) : ".");
    return [
      `    ${corner.padEnd(margin)}${ruler}`,
      ...names.map(
        (from, index) =>
          `${String(index + 1).padStart(3)} ${toPrintable(from).padEnd(margin)}${formatRow(from, formatCell)}`,
      ),
      "    + passed   X failed   - skipped   . not probed",
    ];
  }
  const failed = [...cells.values()].filter(({ state }) => state === "failed");
  const worst = [
    ...groupValues(
      failed.flatMap(({ from, to }) => [...new Set([from, to])]),
      (name) => name,
    ),
  ]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_LISTED_NODES);
  return [
    `${failed.length} of ${cells.size} paths between ${names.length} nodes fail. The matrix is too wide for this terminal; --report draws it.`,
    ...worst.map(
      ([name, paths]) =>
        `  ${toPrintable(name).padEnd(margin)}${colorize("failed", formatCount(paths.length, "path"))}`,
    ),
  ];
}

function formatProbeCounts({ results }: Report, colorize: Colorize): string[] {
  const kinds = groupValues(results, ({ kind }) => kind);
  const width = Math.max(...Object.values(PROBES).map(({ length }) => length)) + 2;
  return Object.entries(PROBES).flatMap(([kind, title]) => {
    const counts = Object.entries(countResults(kinds.get(kind) ?? [])).filter(([, count]) => count > 0);
    const parts = counts.map(([state, count]) => colorize(state as State, `${count} ${state}`));
    return parts.length > 0 ? [title.padEnd(width) + parts.join(", ")] : [];
  });
}

export function formatFinding(
  { cause, message, evidence, probes = 0, fix }: Omit<Finding, "probes"> & { probes?: number },
  colorize: Colorize = (_, text) => text,
): string[] {
  const shown = evidence.slice(0, EVIDENCE_LINES);
  const more = probes > shown.length ? [`${probes} failed probes in all`] : [];
  return [
    `${colorize("failed", `[${cause}]`)} ${toPrintable(message)}`,
    ...[...shown, ...more].map((line) => `    ${toPrintable(line)}`),
    `  Fix: ${toPrintable(fix)}`,
  ];
}
