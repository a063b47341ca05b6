/** Turns the health model's problems into findings. */
import { partition, uniq } from "es-toolkit";
import type { Cause } from "../causes.ts";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { listProblems } from "../health/index.ts";
import type { ProbeKind, Result } from "../types.ts";
import {
  type Explanation,
  involvesNode,
  isBetweenHosts,
  listNames,
  matchPodNetworkFailures,
  type Rule,
} from "./rule.ts";

/** While no API server responds, these are reported as the reason for that. */
const API_OUTAGE_CAUSES: Cause[] = ["control-plane-down", "etcd-member"];
/** These probes need the EndpointSlices that the controller manager creates for the check's Services. */
const ENDPOINT_KINDS: ProbeKind[] = ["service", "local-service", "node-port", "ingress"];

export const explainHealth: Rule = ({ nodes, results, isApiUnavailable, isProvisional }) => {
  const blockedFlows = results.filter(({ kind, status }) => kind === "flow" && status === "failed");
  const controlPlanes = nodes.filter(({ controlPlane }) => controlPlane);
  const isControlPlane = (name = ""): boolean => controlPlanes.some((node) => node.name === name);
  const isPartitioned = (name: string): boolean =>
    blockedFlows.some((flow) => isControlPlane(flow.from) && isControlPlane(flow.to) && involvesNode([name])(flow));
  // A stopped controller manager may be restarting, so the probes that depend on it are first repeated.
  const lacksControllerManager = controlPlanes.every(
    ({ absent, health }) =>
      absent ||
      health?.failedComponents.some(
        ({ name, state }) => name === "kube-controller-manager" && (state === "missing" || !isProvisional),
      ),
  );
  const dependsOnControlPlane = (failure: Result, names: string[]): boolean =>
    (failure.kind.startsWith("api-") && names.includes(failure.from)) ||
    (lacksControllerManager && ENDPOINT_KINDS.includes(failure.kind));
  const problems = listProblems(nodes).filter(({ node, isSymptom }) => !(isSymptom && isPartitioned(node)));
  const explanations = [...groupValues(problems, ({ cause, message, fix }) => cause + message + fix).values()].flatMap(
    (group) =>
      group.slice(0, 1).map(({ cause, message, fix, blocksPods }): Explanation => {
        const names = uniq(group.map(({ node }) => node));
        const [isInvolved, isPodNetworkFailure] = [involvesNode(names), matchPodNetworkFailures(names)];
        return {
          cause,
          nodes: names,
          message: `${formatList(names)}: ${message}`,
          fix,
          observed: group.flatMap(({ node, evidence = [] }) => evidence.map((line) => `${node}: ${line}`)),
          explains: (failure) =>
            blocksPods
              ? isPodNetworkFailure(failure) || (isInvolved(failure) && !isBetweenHosts(failure))
              : cause === "control-plane-down" && dependsOnControlPlane(failure, names),
        };
      }),
  );
  if (!isApiUnavailable) return explanations;
  if (controlPlanes.length === 0) {
    const message = "No API server responds: the control planes' hosts are unprovisioned";
    const fix = "Check the control planes' addresses. If their hosts were reinstalled, use `hawser restore`.";
    return [...explanations, { cause: "api-unreachable", nodes: [], message, fix }];
  }
  if (controlPlanes.every(({ absent }) => absent)) return explanations;
  const [reasons, others] = partition(explanations, ({ cause }) => API_OUTAGE_CAUSES.includes(cause));
  const outage: Explanation = {
    cause: "api-unreachable",
    nodes: listNames(controlPlanes),
    message: ["No API server responds", ...reasons.map(({ message }) => message)].join("; "),
    fix: reasons[0]?.fix ?? "Repair the other findings first. `hawser up` starts the components that have stopped.",
    observed: reasons.flatMap(({ observed = [] }) => observed),
  };
  return [...others, outage];
};

export const explainWebhooks: Rule = ({ failedWebhooks = [], webhookReadError }) => {
  const explanations = failedWebhooks.map(
    ({ name, configuration, reason }): Explanation => ({
      cause: "webhook-down",
      nodes: [],
      message: `The admission webhook ${name} cannot be called and has failurePolicy: Fail, so the requests that it matches are rejected`,
      fix: `Start the webhook's server. If it was uninstalled, delete its configuration${configuration ? `: \`kubectl delete ${configuration}\`` : ""}.`,
      observed: [reason],
    }),
  );
  if (!webhookReadError) return explanations;
  const message = `The admission webhooks could not be read: ${webhookReadError}`;
  return [...explanations, { cause: "health-unknown", nodes: [], message, fix: "Run again." }];
};
