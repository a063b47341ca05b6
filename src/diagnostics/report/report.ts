import { uniq } from "es-toolkit";
import { diagnose } from "../diagnosis/index.ts";
import { listNames } from "../diagnosis/rule.ts";
import { groupValues } from "../group.ts";
import { isUnableToRunPods } from "../health/index.ts";
import { listNotes } from "../health/notes.ts";
import { type Evidence, PROBES, type Report, type Skip } from "../types.ts";

export const buildSkips = (nodes: string[], reason: string, probe = "all probes"): Skip[] =>
  nodes.length > 0 ? [{ probe, nodes, reason }] : [];

export function buildReport(evidence: Evidence, metadata: Pick<Report, "cluster" | "mode">, startTime: number): Report {
  const findings = diagnose(evidence);
  const skippedResults = evidence.results.filter(({ status }) => status === "skipped");
  const skipped = [...groupValues(skippedResults, ({ kind, detail }) => `${kind} ${detail}`).values()].flatMap(
    (group) =>
      group.slice(0, 1).map(({ kind, detail = "" }) => ({
        probe: PROBES[kind],
        nodes: uniq(group.map(({ from, to = from, isExecFailure }) => (isExecFailure ? from : to))),
        reason: detail,
      })),
  );
  const absent = listNames(evidence.nodes.filter(({ absent }) => absent));
  const nodesWithoutPods = listNames(
    evidence.nodes.filter(
      (node) => !node.absent && ((node.pods && "failureKind" in node.pods) || isUnableToRunPods(node)),
    ),
  );
  return {
    ok: findings.length === 0,
    ...metadata,
    at: new Date(startTime).toISOString(),
    seconds: (Date.now() - startTime) / 1000,
    findings,
    notes: [...(evidence.notes ?? []), ...listNotes(evidence.nodes)],
    skipped: [
      ...evidence.skipped,
      ...skipped,
      ...buildSkips(absent, "the host is unavailable"),
      ...buildSkips(nodesWithoutPods, "no probe pod runs there", "probes of pods"),
    ],
    nodes: evidence.nodes.map(({ name, controlPlane, addresses, podCidrs }) => ({
      name,
      controlPlane,
      addresses,
      podCidrs,
    })),
    flows: evidence.flows,
    results: evidence.results,
  };
}
