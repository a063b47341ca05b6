import { formatCount, formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { PROBES, type Report } from "../types.ts";
import { type Markup, markup } from "./markup.ts";
import { countResults, getCellState } from "./matrix.ts";

/** A failed case for each finding, a passed one for each kind of probe that had no failure, and the skips. */
export function reportAsJunit({ findings, results, skipped, cluster, seconds, at }: Report): string {
  const renderTestCase = (group: string, name: string, body?: Markup): Markup =>
    markup`    <testcase classname="hawser.${group}" name="${name}">${body}</testcase>\n`;
  const failures = findings.map(({ cause, nodes, message, evidence, fix }) =>
    renderTestCase(
      "findings",
      `${cause}: ${formatList(nodes) || cluster}`,
      markup`<failure type="${cause}" message="${message}">${[...evidence, `Fix: ${fix}`].join("\n")}</failure>`,
    ),
  );
  const passes = [...groupValues(results, ({ kind }) => PROBES[kind])]
    .filter(([, kindResults]) => getCellState(kindResults) === "passed")
    .map(([title, kindResults]) =>
      renderTestCase(
        "probes",
        title,
        markup`<system-out>${formatCount(countResults(kindResults).passed, "probe")} passed</system-out>`,
      ),
    );
  const skips = skipped.map(({ probe, nodes, reason }) =>
    renderTestCase(
      "skipped",
      nodes.length > 0 ? `${probe} on ${formatList(nodes)}` : probe,
      markup`<skipped message="${reason}"/>`,
    ),
  );
  const cases = [...failures, ...passes, ...skips];
  const counts = markup`tests="${cases.length}" failures="${failures.length}" errors="0" time="${seconds}"`;
  return markup`<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hawser check" ${counts}>
  <testsuite name="${cluster}" ${counts} skipped="${skips.length}" timestamp="${at.slice(0, 19)}">
${cases}  </testsuite>
</testsuites>
`.text;
}
