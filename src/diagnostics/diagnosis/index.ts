import { partition } from "es-toolkit";
import { compareNames, formatResultLine } from "../format.ts";
import type { Evidence, Finding, Result } from "../types.ts";
import { explainDns } from "./dns.ts";
import {
  explainDiversions,
  explainHostRuleDrops,
  explainRemainingDrops,
  formatDropFix,
  isHostRule,
  listDropLines,
} from "./drops.ts";
import { explainHealth, explainWebhooks } from "./health.ts";
import {
  explainAbsentNodes,
  explainClockSkew,
  explainClonedHosts,
  explainCloudSetupRule,
  explainInterfaces,
  explainPortsInUse,
  explainRangeOverlaps,
} from "./hosts.ts";
import { explainBridgeNetfilter, explainDroppingChains, explainForwarding } from "./kernel.ts";
import {
  explainBlockedIpip,
  explainBlockedKubelets,
  explainBlockedPorts,
  explainMissingRoutes,
  explainPathMtu,
  explainShadowingRoutes,
  explainStalledTransfers,
} from "./paths.ts";
import { explainPodSetup } from "./pods.ts";
import type { Explanation, Rule } from "./rule.ts";
import {
  explainBlockedNodePorts,
  explainBrokenPaths,
  explainIngress,
  explainPolicies,
  explainRemainingFailures,
  explainServiceProxies,
} from "./services.ts";

const EVIDENCE_LINES = 8;

/** The rules whose causes were observed on a host, or shown by probes between hosts that have been repeated. */
const OBSERVED_CAUSE_RULES: Rule[] = [
  ...[explainAbsentNodes, explainHealth, explainWebhooks, explainClonedHosts, explainClockSkew, explainRangeOverlaps],
  ...[explainInterfaces, explainCloudSetupRule, explainDiversions, explainPortsInUse],
  ...[explainForwarding, explainBridgeNetfilter, explainBlockedPorts, explainPathMtu, explainPodSetup],
  ...[explainHostRuleDrops, explainShadowingRoutes],
];

/** Ordered from the lowest layer up: each rule receives only the failures that earlier rules did not explain. */
const RULES: Rule[] = [
  ...OBSERVED_CAUSE_RULES,
  ...[explainBlockedKubelets, explainMissingRoutes, explainDroppingChains, explainRemainingDrops],
  ...[explainBlockedIpip, explainBrokenPaths],
  ...[explainStalledTransfers, explainServiceProxies, explainBlockedNodePorts, explainDns, explainIngress],
  ...[explainPolicies, explainRemainingFailures],
];

/** Groups failed probes and host inspections into causes. Each failure is counted in exactly one finding. Pure. */
export const diagnose = (evidence: Evidence): Finding[] => applyRules(RULES, evidence).findings;

/** The failures that a slow cluster could also cause. */
export const listUnconfirmedFailures = (evidence: Evidence): Result[] =>
  applyRules(OBSERVED_CAUSE_RULES, evidence, { isProvisional: true }).failures.filter(({ drop }) => !isHostRule(drop));

/** Also returns the failures that no rule explains. */
function applyRules(
  rules: Rule[],
  evidence: Evidence,
  { isProvisional = false } = {},
): { findings: Finding[]; failures: Result[] } {
  const byName = new Map(evidence.nodes.map((node) => [node.name, node]));
  let failures = evidence.results.filter(({ status }) => status === "failed");
  const findings = rules.flatMap((rule) => {
    const explanations = rule({ ...evidence, failures, byName, isProvisional });
    const shown = new Set(explanations.flatMap(({ shownBy = [] }) => shownBy));
    failures = failures.filter((failure) => !shown.has(failure));
    return explanations.map((explanation) => {
      let consequences: Result[] = [];
      if (explanation.explains) [consequences, failures] = partition(failures, explanation.explains);
      return toFinding(explanation, consequences);
    });
  });
  return { findings, failures };
}

function toFinding(
  { cause, nodes, message, fix, observed = [], shownBy = [] }: Explanation,
  consequences: Result[],
): Finding {
  const probes = [...shownBy, ...consequences];
  const lines = [
    ...[...observed, ...listDropLines(shownBy)].slice(0, EVIDENCE_LINES / 2),
    ...probes.slice(0, EVIDENCE_LINES).map(formatResultLine),
  ];
  return {
    cause,
    nodes: nodes.toSorted(compareNames),
    message,
    fix: formatDropFix(shownBy) + fix,
    evidence: lines.slice(0, EVIDENCE_LINES),
    probes: probes.length,
  };
}
