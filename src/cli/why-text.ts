import { capitalize } from "es-toolkit";
import { stringify } from "yaml";
import type { Answer } from "../operations/why/answer.ts";
import { DIRECTIONS } from "../policy/model.ts";
import type { PolicyVerdict } from "../policy/semantics.ts";

const EXEMPTIONS = {
  "same pod": "No policy can block traffic from a pod to itself.",
  "own node": "No policy can block traffic from a node to its own pods.",
};

export function formatAnswer(answer: Answer): string {
  const { from, to, port, protocol, exemption, policies, denied, remedies, notes } = answer;
  const directionLines = DIRECTIONS.flatMap((direction) => {
    const verdicts = policies.filter((verdict) => verdict.direction === direction);
    const heading = direction === "egress" ? `Egress from ${from}` : `Ingress to ${to}`;
    if (answer.hostNetwork.includes(direction))
      return `${heading}: open, since NetworkPolicy does not apply to a pod with hostNetwork`;
    if (verdicts.length === 0) return `${heading}: open, since no policy isolates it`;
    const isDenied = denied.includes(direction);
    const decidingVerdicts = verdicts.filter(({ rules }) => isDenied || rules.length > 0);
    return [
      `${heading}: ${isDenied ? "denied" : "allowed"}`,
      ...decidingVerdicts.map((verdict) => `  ${formatVerdict(verdict)}`),
    ];
  });
  const remedyYaml = remedies.map((remedy) => stringify(remedy, { version: "1.1" }).trimEnd()).join("\n---\n");
  return [
    `${capitalize(answer.verdict)}: ${from} to ${to} on ${port}/${protocol}`,
    ...(answer.verdict === "uncertain"
      ? [answer.uncertainties.join("\n"), `NetworkPolicy alone ${denied.length > 0 ? "denies" : "admits"} it:`]
      : []),
    (exemption ? [EXEMPTIONS[exemption]] : directionLines).join("\n"),
    ...(remedyYaml ? ["This would admit it, for all pods with these labels:", remedyYaml] : []),
    ...notes.map((note) => `Note: ${note}`),
  ].join("\n\n");
}

function formatVerdict({ policy, direction, rules, otherPorts }: PolicyVerdict): string {
  const formatRulePaths = (indexes: number[]): string =>
    indexes.map((index) => `spec.${direction}[${index}]`).join(" and ");
  if (rules.length > 0) return `${policy} admits it by ${formatRulePaths(rules)}`;
  if (otherPorts.length > 0)
    return `${policy} admits this peer by ${formatRulePaths(otherPorts)}, but not on this port`;
  return `${policy} isolates the pod, and has no rule for this peer`;
}
