/** Rules for faults of a host itself. */
import { uniq } from "es-toolkit";
import { cidrContains, cidrsOverlap, getPrefixLength, isAddress, isCidr } from "../../util/address.ts";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import type { CheckedNode } from "../types.ts";
import {
  type Explanation,
  involvesNode,
  isHostReachable,
  listNames,
  matchPodNetworkFailures,
  type Rule,
} from "./rule.ts";

const SKEW_LIMIT_MS = 5000;

export const explainAbsentNodes: Rule = ({ nodes }) => {
  const getTimeoutAbsence = (node: CheckedNode): CheckedNode["absent"] =>
    !isHostReachable(node) && node.pods && "failureKind" in node.pods && node.pods.failureKind === "timeout"
      ? { cause: "host-unreachable", reason: node.pods.reason }
      : undefined;
  const absentNodes = nodes.flatMap((node) => {
    const absence = node.absent ?? getTimeoutAbsence(node);
    return absence ? [{ name: node.name, ...absence }] : [];
  });
  return [...groupValues(absentNodes, ({ cause }) => cause).values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const names = listNames([first, ...others]);
    const [isInvolved, isPodNetworkFailure] = [involvesNode(names), matchPodNetworkFailures(names)];
    return {
      cause: first.cause,
      nodes: names,
      message: others.length > 0 ? `${formatList(names)} cannot be probed` : `${first.name}: ${first.reason}`,
      fix: first.fix ?? "Check that the host is on and on the network, and that its kubelet runs.",
      observed: others.length > 0 ? [first, ...others].map(({ name, reason }) => `${name}: ${reason}`) : [],
      explains: (failure) => isInvolved(failure) || isPodNetworkFailure(failure),
    };
  });
};

export const explainClonedHosts: Rule = ({ nodes }) => {
  const identifiers = nodes.flatMap((node) =>
    Object.entries(node.inspection?.identities ?? {}).flatMap(([kind, value]) =>
      value ? [{ node, kind, value }] : [],
    ),
  );
  // A duplicate identifier among nodes that have already joined does not fail the check.
  const shared = [...groupValues(identifiers, ({ kind, value }) => `${kind} ${value}`).values()].filter(
    (group) => group.length > 1 && group.some(({ node }) => node.unprovisioned),
  );
  return [...groupValues(shared, (group) => group.map(({ node }) => node.name).join())].map(([key, groups]) => {
    const names = key.split(",");
    const kinds = groups.map(([first]) => first?.kind ?? "");
    return {
      cause: "cloned-identity",
      nodes: names,
      message: `${formatList(names)} have the same ${formatList(kinds)}`,
      fix: "Check that these are different hosts. Give a clone its own machine-id (`rm /etc/machine-id; systemd-machine-id-setup; reboot`), and its own UUID and MAC address in the hypervisor.",
      explains: kinds.includes("MAC address") ? involvesNode(names) : undefined,
    };
  });
};

export const explainClockSkew: Rule = ({ nodes }) => {
  const clocks = nodes.flatMap(({ name, clock }) => (clock ? [{ name, ...clock }] : []));
  const median = clocks.toSorted((a, b) => a.maxOffsetMs - b.maxOffsetMs)[Math.floor((clocks.length - 1) / 2)];
  if (!median) return [];
  // Counts only the skew that response latency cannot explain.
  const skewed = clocks
    .map(({ name, minOffsetMs, maxOffsetMs }) => ({
      name,
      ahead: minOffsetMs - median.maxOffsetMs,
      behind: median.minOffsetMs - maxOffsetMs,
    }))
    .filter(({ ahead, behind }) => Math.max(ahead, behind) > SKEW_LIMIT_MS);
  if (skewed.length === 0) return [];
  const observed = skewed.map(
    ({ name, ahead, behind }) =>
      `${name} is ${Math.round(Math.max(ahead, behind) / 1000)} s ${ahead > 0 ? "ahead of" : "behind"} ${median.name}`,
  );
  return [
    {
      cause: "clock-skew",
      nodes: listNames(skewed),
      message: `The clock of ${formatList(observed, 3)}; certificates, tokens and leases depend on it`,
      fix: "Keep all hosts on the same time source, with chrony or systemd-timesyncd.",
    },
  ];
};

export const explainRangeOverlaps: Rule = ({ nodes, network }) =>
  (["podCidrs", "serviceCidrs"] as const).flatMap((field) =>
    (network?.[field] ?? []).flatMap((range): Explanation[] => {
      const overlaps = nodes.flatMap(({ name, inspection }) =>
        (inspection?.routing?.table ?? [])
          .filter(({ to }) => (isCidr(to) || isAddress(to)) && getPrefixLength(to) > 1 && cidrsOverlap(range, to))
          // A wider route through a gateway is a summary, like the default route, and says nothing of what is in use.
          .filter(({ to, gateway }) => !gateway || cidrContains(range, to))
          .map(({ to, link }) => ({ name, route: `${to} on ${link}` })),
      );
      if (overlaps.length === 0) return [];
      const names = uniq(listNames(overlaps));
      const routes = formatList(uniq(overlaps.map(({ route }) => route)), 3);
      return [
        {
          cause: "range-overlap",
          nodes: names,
          message: `${formatList(names)}: network.${field} ${range} overlaps the route to ${routes}`,
          fix: `Choose another range for network.${field}, or remove the route if it is left over from something else.`,
        },
      ];
    }),
  );

export const explainInterfaces: Rule = ({ nodes }) => {
  const misrouted = nodes.flatMap(({ name, link, addresses, inspection }) => {
    // The routing rule is the cause, and is reported instead.
    if (inspection?.routing?.diversions.length) return [];
    const [peer, route] =
      Object.entries(inspection?.routing?.toPeers ?? {}).find(
        ([, route]) => route?.source && route.link !== link?.name && !addresses.includes(route.source),
      ) ?? [];
    if (!route) return [];
    const line = `${name} reaches ${peer} through ${route.link} as ${route.source}, but its cluster address is ${addresses[0]} on ${link?.name}`;
    return [{ name, line }];
  });
  if (misrouted.length === 0) return [];
  // If one node has the wrong address, all others route to it by the wrong link. Only it routes to every peer that way.
  const fullyMisrouted = new Set(
    listNames(
      nodes.filter(({ link, inspection }) =>
        Object.values(inspection?.routing?.toPeers ?? {}).every((route) => route?.link !== link?.name),
      ),
    ),
  );
  const faulty = misrouted.some(({ name }) => fullyMisrouted.has(name))
    ? misrouted.filter(({ name }) => fullyMisrouted.has(name))
    : misrouted;
  return [
    {
      cause: "wrong-interface",
      nodes: listNames(faulty),
      message: `${faulty[0]?.line}`,
      fix: "Set internalAddress, or network.interface, to the network that the hosts share; or correct the host's routes.",
      observed: faulty.slice(1).map(({ line }) => line),
      explains: involvesNode(listNames(faulty)),
    },
  ];
};

export const explainCloudSetupRule: Rule = ({ nodes }) => {
  const names = listNames(nodes.filter(({ inspection }) => inspection?.routing?.divertedByCloudSetup));
  if (names.length === 0) return [];
  return [
    {
      cause: "routing-rule",
      nodes: names,
      message: `${formatList(names)}: routing rule 30400, which nm-cloud-setup adds, outranks the routes to pods`,
      fix: "Run `systemctl disable --now nm-cloud-setup.service nm-cloud-setup.timer` there, and reboot.",
      explains: matchPodNetworkFailures(names),
    },
  ];
};

export const explainPortsInUse: Rule = ({ nodes }) => {
  const nodesWithPortsInUse = nodes.filter(({ portsInUse = [] }) => portsInUse.length > 0);
  return [...groupValues(nodesWithPortsInUse, ({ portsInUse = [] }) => formatList(portsInUse.toSorted(), 20))].map(
    ([ports, group]) => ({
      cause: "port-in-use",
      nodes: listNames(group),
      message: `${formatList(listNames(group))}: another process listens on ${ports}, which the cluster needs`,
      fix: "Stop that process; `ss -lntup` on the host identifies it.",
    }),
  );
};
