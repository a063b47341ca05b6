/** Rules for faults on the paths between nodes. */
import { uniq, uniqBy } from "es-toolkit";
import type { Route } from "../../agent/probe/inspect.ts";
import { PORTS } from "../../spec/ports.ts";
import { cidrContains, getPrefixLength, isAddress, isCidr } from "../../util/address.ts";
import { formatList, formatPort } from "../format.ts";
import { groupValues } from "../group.ts";
import type { Result } from "../types.ts";
import { coversGroup, describeFailures, type FailureGroup, getPathKey, groupFailures, sharesPath } from "./fold.ts";
import {
  type Explanation,
  type Facts,
  involvesNode,
  listSources,
  listTargets,
  matchPodNetworkFailures,
  mayCrossAnyNode,
  type Rule,
  usesPodNetwork,
} from "./rule.ts";

/** The tunnel interfaces of Calico and flannel. */
const IPIP_LINKS = ["tunl0", "flannel.ipip"];
/** These route each node's pod subnet as a whole, so a longer prefix within it is not theirs. */
const SUBNET_ROUTING_PLUGINS = ["mesh", "flannel", "canal"];

const findPodRoute = (byName: Facts["byName"], { from, address }: Result): Route | null | undefined =>
  byName.get(from)?.inspection?.routing?.toPods[address];

const filterByKind = (results: Result[], selectedKind: Result["kind"]): Result[] =>
  results.filter(({ kind }) => kind === selectedKind);

function matchConsequences(paths: FailureGroup): (failure: Result) => boolean {
  const usesPath = sharesPath(paths);
  return (failure) =>
    usesPodNetwork(failure) && failure.kind !== "deny" && (usesPath(failure) || mayCrossAnyNode(failure));
}

export const explainBlockedPorts: Rule = (facts) => {
  const attempted = groupValues(filterByKind(facts.results, "flow"), ({ flow = "" }) => flow);
  const failureGroups = [...groupValues(filterByKind(facts.failures, "flow"), ({ flow = "" }) => flow)].flatMap(
    ([flow, failures]) => groupFailures(failures, attempted.get(flow) ?? []),
  );
  // One firewall that closes several ports is one finding, although each flow has its own sources and direction.
  const candidates = failureGroups.toSorted((a, b) => Number(b.shape === "around") - Number(a.shape === "around"));
  const findCover = (group: FailureGroup): FailureGroup =>
    candidates.find((other) => coversGroup(other, group)) ?? group;
  const similarGroups = groupValues(failureGroups.map(findCover), ({ shape, nodes }) => `${shape} ${nodes.toSorted()}`);
  return [...similarGroups.values()].flatMap((covers) => {
    const groups = failureGroups.filter((group) => covers.includes(findCover(group)));
    return covers.slice(0, 1).map((cover) => buildBlockedPortExplanation(facts, cover, groups));
  });
};

/** The workers among the sources of `failures` that reach no API server. */
function listWorkersWithoutApi({ results, byName }: Facts, failures: Result[]): string[] {
  const isApiFlow = ({ kind, port }: Result): boolean => kind === "flow" && port === PORTS.api;
  const connected = new Set(listSources(results.filter((result) => isApiFlow(result) && result.status === "passed")));
  return listSources(failures.filter(isApiFlow)).filter(
    (name) => !connected.has(name) && !byName.get(name)?.controlPlane,
  );
}

function buildBlockedPortExplanation(facts: Facts, cover: FailureGroup, groups: FailureGroup[]): Explanation {
  const { flows, network } = facts;
  const failures = groups.flatMap((paths) => paths.failures);
  const [sources, targets] = [
    uniq(groups.flatMap((group) => group.sources)),
    uniq(groups.flatMap((group) => group.targets)),
  ];
  const paths = { ...cover, sources, targets, failures };
  const samples = uniqBy(failures, ({ flow }) => flow);
  const blockedFlows = flows.filter(({ name }) => samples.some(({ flow }) => flow === name));
  const ports = formatList(samples.map(formatPort), 9);
  const isPodFlow = blockedFlows.some(({ name }) => network?.podFlows.includes(name));
  const isTunnel = isPodFlow && blockedFlows.length === 1;
  const consumer = isTunnel ? `the ${network?.plugin} network` : "the cluster";
  const purpose = `${consumer} needs ${blockedFlows.length > 1 ? "them" : "it"} for ${uniq(blockedFlows.map(({ why }) => why)).join("; ")}`;
  const directions = {
    "out-of": "out of",
    around: "into and out of",
    into: "into",
    between: "between",
    everywhere: "between",
  };
  const portHint =
    " Some networks drop this port whatever their rules say, as VMware's do; then move the tunnel to another port (set network.port).";
  const isKubeletPortBlocked = samples.some(({ port }) => port === PORTS.kubelet);
  const [isConsequence, usesPath] = [matchConsequences(paths), sharesPath(paths)];
  // Their kube-proxy, DNS servers and ingress controllers miss the check's new objects.
  const staleNodes = listWorkersWithoutApi(facts, failures);
  const usesStaleNode = matchPodNetworkFailures(staleNodes);
  return {
    cause: "port-blocked",
    nodes: paths.nodes,
    message: `${describeFailures(paths, ports, blockedFlows.length > 1 ? "do not arrive" : "does not arrive")}; ${purpose}`,
    fix: `Allow ${ports} ${directions[paths.shape]} ${formatList(paths.nodes)}, in the hosts' firewalls and in any security group or firewall between them.${isTunnel && paths.shape === "everywhere" ? portHint : ""}`,
    shownBy: failures,
    explains: (failure) =>
      (isPodFlow && isConsequence(failure)) ||
      (staleNodes.length > 0 && usesStaleNode(failure)) ||
      (isKubeletPortBlocked && failure.kind === "api-to-kubelet" && usesPath(failure)),
  };
}

/** IP-in-IP has no port to probe, so this is inferred after the rules for routes and packet filters have found nothing. */
export const explainBlockedIpip: Rule = ({ failures, results, byName }) => {
  const isDirect = ({ kind }: Result): boolean => kind === "pod" || kind === "tunnel";
  const isolated = listSources(failures.filter((failure) => isDirect(failure) && failure.from === failure.to));
  const isTunnelled = (failure: Result): boolean =>
    IPIP_LINKS.includes(findPodRoute(byName, failure)?.link ?? "") && !involvesNode(isolated)(failure);
  const attempted = results.filter((result) => isDirect(result) && result.from !== result.to);
  return groupFailures(failures.filter(isDirect).filter(isTunnelled), attempted).map((paths) => ({
    cause: "port-blocked",
    nodes: paths.nodes,
    message: `${describeFailures(paths, "pod traffic in IP-in-IP", "gets no response")}; IP protocol 4 is probably blocked`,
    fix: `Allow IP protocol 4 into and out of ${formatList(paths.nodes)}, in the hosts' firewalls and in any security group. Rules for TCP and UDP do not cover it. If the network cannot carry it, as on Azure, use VXLAN.`,
    shownBy: paths.failures,
    explains: matchConsequences(paths),
  }));
};

/** Without SSH, the kubelet port is the only host port that is probed. */
export const explainBlockedKubelets: Rule = ({ failures }) => {
  const shownBy = filterByKind(failures, "api-to-kubelet").filter(({ isUnreachable }) => isUnreachable);
  if (shownBy.length === 0) return [];
  const nodes = uniq(shownBy.map(({ to = "" }) => to));
  const port = formatPort(shownBy[0] as Result);
  return [
    {
      cause: "port-blocked",
      nodes,
      message: `${formatList(nodes)}: ${port} from the API server does not arrive; the cluster needs it for logs and exec`,
      fix: `Allow ${port} from the control planes, and check that the kubelet runs.`,
      shownBy,
    },
  ];
};

export const explainPathMtu: Rule = ({ failures, results, network }) =>
  groupFailures(filterByKind(failures, "mtu"), filterByKind(results, "mtu")).map((paths) => {
    const limit = paths.failures.reduce((minimum, { limit = minimum }) => Math.min(minimum, limit), 65535);
    const usesPath = sharesPath(paths);
    return {
      cause: "mtu",
      nodes: paths.nodes,
      message: `${describeFailures(paths, `a packet of ${paths.failures[0]?.size} bytes`, "does not arrive whole")}; the path carries ${limit}`,
      fix: `Raise the MTU of every link on that path, or set ${network?.isUnmanaged ? "the pods' MTU" : "network.mtu"} to ${limit - (network?.overhead ?? 0)}.`,
      shownBy: paths.failures,
      explains: (failure) => (failure.kind === "large" || failure.kind === "api-to-kubelet") && usesPath(failure),
    };
  });

export const explainStalledTransfers: Rule = ({ failures, results }) => {
  const passingPaths = new Set(
    filterByKind(results, "pod")
      .filter(({ status }) => status === "passed")
      .map(getPathKey),
  );
  // The bulk of a transfer goes from the server to the client.
  const reverseResult = (result: Result): Result => ({ ...result, from: result.to ?? "", to: result.from });
  const stalled = filterByKind(failures, "large").filter((failure) => passingPaths.has(getPathKey(failure)));
  const attempted = filterByKind(results, "large").filter(({ from, to }) => from !== to);
  return groupFailures(stalled.map(reverseResult), attempted.map(reverseResult)).map((paths) => {
    const groupPaths = new Set(paths.failures.map(getPathKey));
    return {
      cause: "mtu",
      nodes: paths.nodes,
      message: `${describeFailures(paths, "a large transfer between pods", "does not arrive")}, although small ones do`,
      fix: "Lower the pods' MTU to the path's, less the tunnel's overhead, or raise the MTU of every link on that path.",
      shownBy: stalled.filter((failure) => groupPaths.has(getPathKey(reverseResult(failure)))),
    };
  });
};

/** A route within another node's pod subnet, such as a Docker network's, takes precedence over the plugin's. */
export const explainShadowingRoutes: Rule = ({ failures, byName, network }) => {
  if (!SUBNET_ROUTING_PLUGINS.includes(network?.plugin ?? "")) return [];
  const formatShadowingRoute = (failure: Result): string => {
    const { to = "", type, link } = findPodRoute(byName, failure) ?? {};
    const subnets = failure.from === failure.to ? [] : (byName.get(failure.to ?? "")?.podCidrs ?? []);
    const isShadowing =
      (isCidr(to) || isAddress(to)) &&
      subnets.some((subnet) => cidrContains(subnet, to) && getPrefixLength(to) > getPrefixLength(subnet));
    return !isShadowing ? "" : type ? `${type} ${to}` : `${to} dev ${link}`;
  };
  return [...groupValues(failures.filter(formatShadowingRoute), formatShadowingRoute)].map(([route, shownBy]) => {
    const [sources, targets] = [listSources(shownBy), listTargets(shownBy)];
    return {
      cause: "range-overlap",
      nodes: sources,
      message: `${formatList(sources)}: the route \`${route}\` takes precedence over the route to the pods on ${formatList(targets)}`,
      fix: `Run \`ip route delete ${route}\` there. Move whatever added it, such as a Docker network or a VPN, out of the pod range.`,
      shownBy,
      explains: matchConsequences({ shape: "between", nodes: sources, sources, targets, failures: shownBy }),
    };
  });
};

export const explainMissingRoutes: Rule = ({ failures, byName, network }) => {
  const ranges = network && !network.lacksHostRoutes ? network.podCidrs : [];
  const unrouted = failures.flatMap((failure) => {
    const { from, to, address } = failure;
    const route = findPodRoute(byName, failure);
    if (route === undefined || from === to || !ranges.some((range) => cidrContains(range, address))) return [];
    const isPodRoute =
      route &&
      !route.type &&
      (isCidr(route.to) || isAddress(route.to)) &&
      ranges.some((range) => cidrContains(range, route.to));
    const actualRoute = route?.link ? `would follow the route ${route.to} on ${route.link}` : "has no route";
    return isPodRoute ? [] : [{ failure, line: `on ${from}, ${address} ${actualRoute}` }];
  });
  if (unrouted.length === 0) return [];
  const shownBy = unrouted.map(({ failure }) => failure);
  const [sources, targets] = [uniq(shownBy.map(({ from }) => from)), uniq(shownBy.map(({ to = "" }) => to))];
  const isConsequence = matchConsequences({ shape: "between", nodes: sources, sources, targets, failures: shownBy });
  return [
    {
      cause: "route-missing",
      nodes: sources,
      message: `${formatList(sources)}: no route leads to the pods on ${formatList(targets)}`,
      fix: `${network?.isUnmanaged ? "Restart the network plugin there" : "Run `hawser up`"}, and read the plugin's log (\`journalctl -u hawser-agent\` for the mesh). NetworkManager may have deleted the route.`,
      observed: uniq(unrouted.map(({ line }) => line)),
      shownBy,
      explains: isConsequence,
    },
  ];
};
