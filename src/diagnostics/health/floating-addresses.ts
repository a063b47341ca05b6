/** Every floating address must have one holder, and no other machine may respond for it. */
import { uniq } from "es-toolkit";
import type { FloatingHealth, ObservedAddress } from "../../agent/probe/health/floating-addresses.ts";
import { FLOATING, NO_LOCAL_ENDPOINT } from "../../protocol/floating-addresses.ts";
import { formatList } from "../format.ts";
import type { CheckedNode } from "../types.ts";
import type { Problem } from "./problem.ts";

/** `floating` is absent on a node that is no candidate. */
export interface FloatingReport {
  name: string;
  floating?: FloatingHealth;
  /** True if the host could not be read, and so may be a holder. */
  isUnknown?: boolean;
}

export const toFloatingReport = ({ name, health }: CheckedNode): FloatingReport => ({
  name,
  floating: health?.floating,
  isUnknown: !health,
});

type Observation = ObservedAddress & { node: string };
type NodeProblem = [node: string, problem: Problem];

export function findFloatingProblems(reports: FloatingReport[]): NodeProblem[] {
  const observations = reports.flatMap(
    ({ name, floating }) => floating?.addresses.map((entry) => ({ ...entry, node: name })) ?? [],
  );
  const pending = reports.flatMap(({ name, floating }) =>
    (floating?.pending ?? []).map(
      ({ service, reason }): NodeProblem => [
        name,
        {
          cause: "service-address",
          message: `the Service ${service} lacks an address: ${reason}`,
          fix: "Correct the Service's request, or add to loadBalancer.addresses.",
        },
      ],
    ),
  );
  return [
    ...[...Map.groupBy(observations, ({ address }) => address).values()].flatMap((group) =>
      findHolderProblems(group, reports),
    ),
    ...pending,
  ];
}

function findHolderProblems(candidates: Observation[], reports: FloatingReport[]): NodeProblem[] {
  const { address, service, lacksEndpoints } = candidates[0] ?? {};
  const subject = `${address} (${service ? `Service ${service}` : "kubernetes.virtualIp"})`;
  const holders = candidates.filter(({ isHeld }) => isHeld);
  const assignTo = (nodes: Observation[], problem: Problem): NodeProblem[] => nodes.map(({ node }) => [node, problem]);
  if (holders.length > 1) {
    return assignTo(holders, {
      cause: "address-two-holders",
      message: `${subject} has ${holders.length} holders`,
      fix: `Allow VRRP (IP protocol 112) between these nodes. \`journalctl -u ${FLOATING.unit}\` shows rejected advertisements.`,
    });
  }
  const responders = uniq(candidates.flatMap(({ responder }) => responder ?? []));
  const knownMacAddresses = reports.flatMap(({ floating }) => floating?.macAddresses ?? []);
  const unknownResponders = responders.filter((mac) => !knownMacAddresses.includes(mac));
  if (unknownResponders.length > 0) {
    if (holders.length === 0 && reports.some(({ isUnknown }) => isUnknown)) return [];
    return assignTo(holders.length > 0 ? holders : candidates, {
      cause: "address-in-use",
      message: `another machine also responds for ${subject}, from ${formatList(unknownResponders)}`,
      fix: "Take the address from that machine, and from any DHCP range. A removed node must be wiped or rebooted.",
    });
  }
  if (holders.length === 1) {
    if (responders.length > 0 || candidates.every(({ responder }) => responder === undefined)) return [];
    return assignTo(holders, {
      cause: "address-unreachable",
      message: `it holds ${subject}, but no other node gets a response to ARP or neighbor discovery`,
      fix: "Allow the address on the nodes' switch ports, or turn off the hypervisor's filter against address spoofing.",
    });
  }
  // Nothing can serve a Service without endpoints, such as one that is scaled to zero.
  if (lacksEndpoints) return [];
  const isWorkloadFault = candidates.every(({ ineligibleReason }) => ineligibleReason === NO_LOCAL_ENDPOINT);
  const problem: Problem = {
    cause: isWorkloadFault ? "service-address" : "address-no-holder",
    message: `${subject} has no holder`,
    fix: isWorkloadFault
      ? "Run one of its pods on these nodes, or set its externalTrafficPolicy to Cluster."
      : `Repair the cause on one of these nodes. \`journalctl -u ${FLOATING.unit} -u hawser-agent\` has the logs.`,
  };
  return candidates.map(({ node, ineligibleReason = "it is eligible, but keepalived has not taken the address" }) => [
    node,
    { ...problem, evidence: [ineligibleReason] },
  ]);
}
