/** Rules for faults that prevent a node's pods from attaching to the network. */
import { PATHS } from "../../protocol/paths.ts";
import { PORTS } from "../../spec/ports.ts";
import { cidrContains } from "../../util/address.ts";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { isUnableToRunPods } from "../health/index.ts";
import type { CheckedNode, PodFailure } from "../types.ts";
import {
  type Explanation,
  involvesNode,
  isHostReachable,
  listNames,
  matchPodNetworkFailures,
  type Rule,
  usesPodNetwork,
} from "./rule.ts";

const FIXES: Record<string, string> = {
  image: "Let the nodes pull the probe image, or name a BusyBox that they can, with --image.",
  sandbox: "Check that the network plugin runs on that node, and read its log and the kubelet's.",
};

const getPodAddresses = ({ pods }: CheckedNode): string[] => (pods && "addresses" in pods ? pods.addresses : []);
const getPodFailure = ({ pods }: CheckedNode): PodFailure | undefined =>
  pods && "failureKind" in pods ? pods : undefined;
const findAddressOutsideRanges = (node: CheckedNode, ranges = node.podCidrs): string | undefined =>
  getPodAddresses(node).find((address) => ranges.length > 0 && !ranges.some((range) => cidrContains(range, address)));

/** A CNI file that takes precedence may delegate to the plugin, so on a joined node it is reported only if pods fail. */
const explainForeignCni: Rule = ({ nodes, failures, network }) => {
  const failing = new Set(failures.filter(({ kind }) => kind === "pod").map(({ to }) => to));
  const usesNodeSubnets = nodes.some(
    (node) => getPodAddresses(node).length > 0 && node.podCidrs.length > 0 && !findAddressOutsideRanges(node),
  );
  const faultyNodes = nodes.flatMap((node) => {
    const file = node.conflictingCniFile;
    const outsideAddress = findAddressOutsideRanges(node, usesNodeSubnets ? node.podCidrs : (network?.podCidrs ?? []));
    const symptom = outsideAddress
      ? `a new pod got the address ${outsideAddress}, outside its subnet`
      : getPodFailure(node)?.reason;
    const isFaulty = file
      ? node.unprovisioned || outsideAddress || getPodFailure(node)?.failureKind === "sandbox" || failing.has(node.name)
      : !node.inspection && usesNodeSubnets && outsideAddress && failing.has(node.name);
    return isFaulty ? [{ name: node.name, file: file ?? "", symptom }] : [];
  });
  return [...groupValues(faultyNodes, ({ file }) => file)].map(([file, group]) => {
    const names = listNames(group);
    const [isInvolved, isPodNetworkFailure] = [involvesNode(names), matchPodNetworkFailures(names)];
    return {
      cause: "foreign-cni-config",
      nodes: names,
      message: file
        ? `${formatList(names)}: ${file} comes before the network plugin's own file, so new pods are attached by it`
        : `${formatList(names)}: new pods are attached by some other network than the cluster's`,
      fix: `${file ? "Run `hawser up`, which sets that file aside" : `Move all but the plugin's own files out of ${PATHS.cniConfig}`}, and delete the pods that have started there since it came.`,
      observed: group.flatMap(({ name, symptom }) => (symptom ? [`${name}: ${symptom}`] : [])),
      explains: (failure) => isPodNetworkFailure(failure) || (usesPodNetwork(failure) && isInvolved(failure)),
    };
  });
};

export const explainPodSetup: Rule = (facts) => {
  const explanations = explainForeignCni(facts);
  const explainedNodes = new Set(explanations.flatMap(({ nodes }) => nodes));
  const failedPaths = facts.results.filter(
    ({ kind, port, status }) => status === "failed" && (kind === "mtu" || (kind === "flow" && port === PORTS.api)),
  );
  const nodesWithFailedApiPath = new Set(failedPaths.map(({ from }) => from));
  const failedNodes = facts.nodes.flatMap((node) => {
    const problem = getPodFailure(node);
    // A kubelet timeout is already explained, unless the host is reachable and its path to the API works.
    const isExplained =
      problem?.failureKind === "timeout" && (!isHostReachable(node) || nodesWithFailedApiPath.has(node.name));
    return problem && !isExplained && !node.absent && !isUnableToRunPods(node) && !explainedNodes.has(node.name)
      ? [{ name: node.name, ...problem }]
      : [];
  });
  const groups = groupValues(failedNodes, ({ failureKind, reason, isNotReady }) => (isNotReady ? reason : failureKind));
  const unstarted = [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(
      ({ failureKind, reason, isNotReady }): Explanation => ({
        cause: isNotReady ? "node-not-ready" : "pod-not-started",
        nodes: listNames(group),
        message: `${formatList(listNames(group))}: ${isNotReady ? "" : "no probe pod runs there: "}${reason}`,
        fix: FIXES[failureKind] ?? "Read `journalctl -u kubelet` there, and the network plugin's log.",
        explains: isNotReady ? matchPodNetworkFailures(listNames(group)) : undefined,
      }),
    ),
  );
  return [...explanations, ...unstarted];
};
