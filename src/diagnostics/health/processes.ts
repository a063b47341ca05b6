/** Rules for units and static pods. */
import type { ProcessFailure } from "../../agent/probe/health/processes.ts";
import { BALANCER, PATHS, UNITS } from "../../protocol/paths.ts";
import type { Cause } from "../causes.ts";
import { formatList } from "../format.ts";
import type { HealthRule, Problem } from "./problem.ts";

/** The units that pods need, lowest layer first. A failure of one accounts for the failure of those after it. */
const NODE_UNITS: [unit: string, cause: Cause][] = [
  [UNITS.containerd, "runtime-down"],
  [UNITS.kubelet, "kubelet-down"],
  [UNITS.agent, "agent-down"],
];

function describeFailure({ name, state, detail }: ProcessFailure): string {
  const subject = name.replace(/\.service$/, "");
  if (state === "missing") return `${subject} is not running: its manifest ${detail} is missing`;
  return `${subject} ${state === "stopped" ? "is not running" : "fails its health check"}`;
}

const listEvidence = ({ state, detail, log }: ProcessFailure): string[] =>
  detail && state !== "missing" ? [detail, ...log.slice(-2)] : log.slice(-2);

function buildUnitProblem(failure: ProcessFailure, cause: Cause): Problem {
  const { name, state } = failure;
  const repair = state === "stopped" ? "`hawser up`, which starts it" : `\`systemctl restart ${name}\` there`;
  return {
    cause,
    message: describeFailure(failure),
    fix: `Run ${repair}. \`journalctl -u ${name}\` has its log.`,
    evidence: listEvidence(failure),
  };
}

export const findUnitProblems: HealthRule = ({ failedUnits }) => {
  const nodeProblems = NODE_UNITS.flatMap(([unit, cause]) =>
    failedUnits.filter(({ name }) => name === unit).map((failure) => buildUnitProblem(failure, cause)),
  );
  const [first, ...others] = nodeProblems;
  const otherUnits = failedUnits.filter(({ name }) => !NODE_UNITS.some(([unit]) => unit === name));
  const evidence = [...others.map(({ message }) => message), ...(first?.evidence ?? [])];
  return [
    ...(first ? [{ ...first, evidence, blocksPods: true }] : []),
    ...otherUnits.map((failure) => buildUnitProblem(failure, "unit-down")),
  ];
};

/** Components are listed in start order, so the first failure accounts for the others. */
export const findComponentProblems: HealthRule = ({ failedComponents, failedUnits, etcd, isManaged }) => {
  const [first, ...others] = failedComponents;
  const isKubeletDown = failedUnits.some(({ name }) => name === UNITS.kubelet || name === UNITS.containerd);
  // Without a kubelet nothing restarts a static pod, and a leaderless member has its own rule.
  if (!first || (first.state !== "missing" && (isKubeletDown || etcd?.hasLeader === false))) return [];
  const repair = isManaged
    ? "Run `hawser up`, which restores the manifest and starts the pod."
    : `Restore or correct ${PATHS.manifests}/${first.name}.yaml.`;
  const consequences = others.length > 0 ? [`also failing: ${formatList(others.map(({ name }) => name))}`] : [];
  return [
    {
      cause: "control-plane-down",
      message: describeFailure(first),
      fix: `${repair} Its log is under /var/log/pods.`,
      evidence: [...consequences, ...listEvidence(first)],
      isSymptom: first.state === "unhealthy",
      // The kubelet and kube-proxy reach the API through the balancer.
      blocksPods: failedComponents.some(({ name }) => name === BALANCER),
    },
  ];
};
