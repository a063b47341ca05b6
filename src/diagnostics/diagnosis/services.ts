/** Rules for features that depend on a working pod network. */
import { uniq } from "es-toolkit";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { API_SERVER, PROBES, type Result } from "../types.ts";
import { describeFailures, getPathKey, groupFailures, sharesPath } from "./fold.ts";
import { BRIDGE_FIX } from "./kernel.ts";
import {
  type Explanation,
  involvesNode,
  listSources,
  listTargets,
  matchPodNetworkFailures,
  mayCrossAnyNode,
  type Rule,
  usesPodNetwork,
  usesService,
} from "./rule.ts";

const isDirect = ({ kind }: Result): boolean => kind === "pod" || kind === "tunnel";

/** Pod-to-pod failures with no observed cause. Reporting them here prevents later rules from misattributing them. */
export const explainBrokenPaths: Rule = ({ failures, results, network }) => {
  const direct = failures.filter(isDirect);
  const sameNodeFailures = direct.filter(({ from, to }) => from === to);
  const isolated = listSources(sameNodeFailures);
  const isIsolated = involvesNode(isolated);
  const fix = network
    ? "Read the network plugin's log on those nodes, and follow a probe with tcpdump at both ends."
    : "On those nodes, check that the network plugin's port is open, that forwarding is on, and that `ip route` leads to the other nodes' pods. With --host-access, `hawser check` can tell which.";
  const crossNodeGroups = groupFailures(
    direct.filter((failure) => !isIsolated(failure)),
    results.filter((result) => isDirect(result) && result.from !== result.to),
  );
  const local: Explanation = {
    cause: "unexplained",
    nodes: isolated,
    message: `${formatList(isolated)}: a pod there cannot reach another on the same node`,
    fix,
    shownBy: sameNodeFailures,
    explains: matchPodNetworkFailures(isolated),
  };
  return [
    ...(isolated.length > 0 ? [local] : []),
    ...crossNodeGroups.map((paths): Explanation => {
      const usesPath = sharesPath(paths);
      return {
        cause: "unexplained",
        nodes: paths.nodes,
        message: describeFailures(paths, "pod traffic", "gets no response"),
        fix,
        shownBy: paths.failures,
        explains: (failure) =>
          usesPodNetwork(failure) &&
          failure.kind !== "deny" &&
          (usesPath(failure) || mayCrossAnyNode(failure) || failure.from === API_SERVER),
      };
    }),
  ];
};

export const explainServiceProxies: Rule = ({ failures, results, byName }) => {
  const working = results.filter(({ status }) => status === "passed");
  const proxying = new Set([
    ...listSources(working.filter(({ kind }) => kind === "service" || kind === "local-service")),
    ...listTargets(working.filter(({ kind }) => kind === "node-port")),
  ]);
  const suspects = listSources(failures.filter(({ kind }) => kind === "service" || kind === "local-service"));
  const down = suspects.filter((name) => !proxying.has(name));
  // A Service that fails only with both endpoints on one bridge. If the host was inspected, its sysctls are used instead.
  const bridged = listSources(failures.filter(({ kind }) => kind === "local-service")).filter(
    (name) => proxying.has(name) && !byName.get(name)?.inspection,
  );
  const [isDown, isBridged] = [involvesNode(down), involvesNode(bridged)];
  const explanations: Explanation[] = [
    {
      cause: "service-proxy-down",
      nodes: down,
      message: `${formatList(down)}: Service addresses are unreachable, although pods can be reached directly`,
      fix: "Look at kube-proxy there, or what replaces it: `kubectl -n kube-system logs -l k8s-app=kube-proxy --prefix`. Deleting its pod restarts it.",
      explains: (failure) => usesService(failure) && isDown(failure),
    },
    {
      cause: "bridge-netfilter-off",
      nodes: bridged,
      message: `${formatList(bridged)}: a Service fails only when it leads to a pod on the same node, as it does when bridged traffic bypasses netfilter`,
      fix: BRIDGE_FIX,
      explains: (failure) => isBridged(failure) && (usesService(failure) || failure.kind === "deny"),
    },
  ];
  return explanations.filter(({ nodes }) => nodes.length > 0);
};

export const explainBlockedNodePorts: Rule = ({ failures, results }) => {
  const isNodePort = ({ kind, from, to }: Result): boolean => kind === "node-port" && from !== to;
  return groupFailures(failures.filter(isNodePort), results.filter(isNodePort)).map((paths) => ({
    cause: "port-blocked",
    nodes: paths.nodes,
    message: `${describeFailures(paths, `the NodePort TCP ${paths.failures[0]?.port}`, "gets no response")}, although its Service works`,
    fix: "Allow the NodePort range between nodes, in the hosts' firewalls and in any security group.",
    shownBy: paths.failures,
  }));
};

export const explainIngress: Rule = ({ failures }) => {
  const shownBy = failures.filter(({ kind }) => kind === "ingress");
  if (shownBy.length === 0) return [];
  return [
    {
      cause: "ingress",
      nodes: listTargets(shownBy),
      message: `${formatList(listTargets(shownBy))}: the ingress controller there does not pass a request on to its backend`,
      fix: "Check that the controller's pod is running, and read its events and log. A 404 means that it has not loaded the Ingress; a 502, a 504 or a timeout, that a policy or firewall blocks it.",
      shownBy,
    },
  ];
};

export const explainPolicies: Rule = ({ failures }) => {
  const shownBy = failures.filter(({ kind }) => kind === "deny");
  if (shownBy.length === 0) return [];
  return [
    {
      cause: "policy-not-enforced",
      nodes: listTargets(shownBy),
      message: `${formatList(listTargets(shownBy))}: a pod there accepts a connection that its NetworkPolicy denies`,
      fix: "Check that the network plugin enforces NetworkPolicy, and that its agent runs there (`journalctl -u hawser-agent` for the mesh).",
      shownBy,
    },
  ];
};

export const explainRemainingFailures: Rule = ({ failures, results }) =>
  [...groupValues(failures, ({ kind }) => PROBES[kind])].map(([title, shownBy]) => {
    const paths = shownBy.filter(({ from, to }) => to && from !== API_SERVER);
    const attempted = results.filter(({ kind }) => PROBES[kind] === title);
    const others = shownBy.map(({ from, to }) => (from === API_SERVER ? to : to ? undefined : from));
    const nodes = uniq([
      ...groupFailures(paths, attempted).flatMap(({ nodes }) => nodes),
      ...others.flatMap((name) => name ?? []),
    ]);
    return {
      cause: "unexplained",
      nodes,
      message: `${formatList(nodes)}: the probe "${title}" fails on ${uniq(shownBy.map(getPathKey)).length} of ${uniq(attempted.map(getPathKey)).length} paths, and no observation explains the failures`,
      fix: "Start from the failed probes. Look for a policy or firewall rule that matches only this traffic.",
      shownBy,
    };
  });
