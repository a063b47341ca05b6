import type { Machine } from "../../agent/rpc/handlers/machine.ts";
import type { ClusterNode } from "../../blueprint/types.ts";
import {
  API_ROUTER_ID,
  canHoldEntry,
  type FloatingEntry,
  getServiceRouterId,
  listAssignableAddresses,
  listFloatingEntries,
  listReservedAddresses,
} from "../../spec/floating-addresses.ts";
import type { Spec } from "../../spec/index.ts";
import { formatPath } from "../../spec/problem.ts";
import { parseCidr, rangeContains, toCanonicalAddress } from "../../util/address.ts";
import { HawserError } from "../../util/errors.ts";

interface Host {
  node: ClusterNode;
  machine?: Machine;
}

type Failure = [problem: string, fix: string];

/** What the hosts' own state shows. Another machine's use of an address takes a probe: see steps/floating-addresses.ts. */
export function checkFloatingAddresses(spec: Spec, hosts: Host[]): HawserError[] {
  return listFloatingEntries(spec).flatMap((entry) => {
    const failures = hosts.flatMap((host) => {
      const isCandidate = canHoldEntry(spec, host.node, entry);
      const failure = findOwnAddress(entry, host) ?? (isCandidate ? findObstacle(entry, host) : undefined);
      return failure ? [{ name: host.node.name, failure }] : [];
    });
    return [...Map.groupBy(failures, ({ failure }) => failure.join()).values()].map((group) => {
      const [problem, fix] = group[0]?.failure ?? [];
      return new HawserError(`${formatPath(entry.path)}: ${group.map(({ name }) => name).join(", ")}: ${problem}`, {
        fix,
      });
    });
  });
}

function findOwnAddress({ range }: FloatingEntry, { machine }: Host): Failure | undefined {
  // IPVS puts every Service's address on its own link.
  for (const { name, addresses } of machine?.links.filter(({ name }) => name !== "kube-ipvs0") ?? []) {
    const address = addresses
      .map((cidr) => toCanonicalAddress(cidr.replace(/\/.*/, "")))
      .find((own) => rangeContains(range, own));
    if (address)
      return [`${address} is in use on ${name}`, "Choose another address, or stop the program that holds this one."];
  }
  return undefined;
}

function findObstacle({ text, range, isVirtualIp }: FloatingEntry, { node, machine }: Host): Failure | undefined {
  const { name, networks } = node.facts.link;
  if (machine?.isEc2) {
    return ["the host is an EC2 instance, and a VPC ignores ARP announcements", "Use a Network Load Balancer instead."];
  }
  const isOnLink = networks
    .map(parseCidr)
    .some(({ family, first, last }) => family === range.family && first <= range.first && range.last <= last);
  if (!isOnLink) {
    const alternative = isVirtualIp
      ? "put a load balancer in kubernetes.endpoint"
      : "select the nodes of one link with loadBalancer.nodeSelector";
    return [
      `${text} is not on the link of ${name}, which has ${networks.join(" and ")}`,
      `Choose addresses on that link, or ${alternative}.`,
    ];
  }
  if (range.first === range.last && listReservedAddresses(networks).some((address) => rangeContains(range, address))) {
    return [`${text} is the network or broadcast address of ${name}`, "Choose another address."];
  }
  const routerIds = machine?.unmanagedRouterIds ?? [];
  const getRouterId = (address: string): number => (isVirtualIp ? API_ROUTER_ID : getServiceRouterId(address));
  const conflicting =
    routerIds.length > 0 && listAssignableAddresses(range).find((address) => routerIds.includes(getRouterId(address)));
  if (!conflicting) return undefined;
  return [
    `${conflicting} needs the VRRP router ID ${getRouterId(conflicting)}, which a unicast instance in /etc/keepalived has`,
    `Change that virtual_router_id${isVirtualIp ? "" : ", or leave the address out of the pool"}.`,
  ];
}
