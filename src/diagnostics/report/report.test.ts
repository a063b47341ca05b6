import { describe, expect, it } from "vitest";
import { buildEvidence, closedTunnel } from "../testing.ts";
import { reportAsJunit } from "./junit.ts";
import { buildReport } from "./report.ts";
import { formatReport } from "./text.ts";

const buildTestReport = (nodeCount: number) =>
  buildReport(buildEvidence(nodeCount, closedTunnel("w-1")), { cluster: "test", mode: "cluster" }, Date.now());

describe("in a terminal", () => {
  it("shows a matrix and the finding", () => {
    const text = formatReport(buildTestReport(4));
    expect(text.split("\n").slice(0, 5)).toEqual([
      "from \\ to  cp-1  cp-2  cp-3  w-1",
      "cp-1       ok    ok    ok    FAIL",
      "cp-2       ok    ok    ok    FAIL",
      "cp-3       ok    ok    ok    FAIL",
      "w-1        FAIL  FAIL  FAIL  ok",
    ]);
    expect(text).toContain("[port-blocked] w-1: UDP 8472 from cp-1, cp-2 and cp-3 does not arrive");
  });

  it("keeps the matrix within the columns", () => {
    const matrix = formatReport(buildTestReport(60), { columns: 80 }).split("\n\n")[0]?.split("\n") ?? [];
    expect(matrix).toHaveLength(62);
    expect(Math.max(...matrix.map(({ length }) => length))).toBeLessThanOrEqual(80);
    expect(formatReport(buildTestReport(200), { columns: 80 })).toMatch(
      /^15 of \d+ paths between 200 nodes fail.*\n {2}w-1 +15 paths/,
    );
  });

  it("replaces control characters in text from the cluster", () => {
    const report = buildTestReport(4);
    const findings = report.findings.map((finding) => ({ ...finding, evidence: ["\x1b]0;title\x07"] }));
    expect(formatReport({ ...report, findings })).not.toMatch(/(?!\n)\p{Cc}/u);
  });
});

it("writes a failed JUnit case for each finding, and no passed case for a skipped probe", () => {
  const report = buildTestReport(4);
  const results = report.results.map((result) =>
    result.kind === "deny" ? { ...result, status: "skipped" as const } : result,
  );
  const xml = reportAsJunit({ ...report, results });
  expect(xml).toContain('name="port-blocked: w-1"><failure type="port-blocked"');
  expect(xml).toContain('name="NodePort"><system-out>12 probes passed');
  expect(xml).not.toContain('name="deny policy"><system-out>');
});
