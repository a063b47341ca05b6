import { uniq } from "es-toolkit";
import type { NodeSpec, Spec } from "../spec/index.ts";

export type NodeGroup = "nodes" | "control-planes" | "workers";

/** `operator` is any API client; `clients` are NodePort clients. */
export type Peer =
  NodeGroup | "pods" | "operator" | "clients" | "anywhere" | { cidr: string } | { securityGroup: string };

/** Traffic that a component needs. Firewalls, probes and the docs' port table are derived from it. */
export interface Flow {
  name: string;
  protocol: "tcp" | "udp" | "icmp" | "all" | number;
  /** For ICMP and ICMPv6 (58), `fromPort` is the type and `toPort` the code; undefined matches all. */
  fromPort?: number;
  toPort?: number;
  from: Peer[];
  to: NodeGroup;
  why: string;
  /** True for an optional rule from cluster.yaml. It does not block other sources on its port. */
  additional?: boolean;
}

export function createPortFlow(protocol: "tcp" | "udp", port: number, rest: Omit<Flow, "protocol">): Flow {
  const { name, from, to, why } = rest;
  return { name, protocol, fromPort: port, toPort: port, from, to, why };
}

export function isIn(group: NodeGroup, { roles }: Pick<NodeSpec, "roles">): boolean {
  return group === "nodes" || roles.includes(group === "workers" ? "worker" : "control-plane");
}

export const ANYWHERE = ["0.0.0.0/0", "::/0"];
export const PRIVATE_RANGES = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];

/** Where traffic is filtered: on a host (`networks` are the node networks) or in a VPC (`networks` are its CIDRs). */
export interface FilterLocation {
  kind: "host" | "vpc";
  networks: string[];
}

export interface Sources {
  /** Not expanded to addresses, since group membership changes while the rules do not. */
  groups: NodeGroup[];
  cidrs: string[];
  /** Only in a VPC. */
  securityGroups: string[];
}

/** Resolves symbolic `peers` to sources. Shared by all firewalls and probes. */
export function resolvePeers(spec: Spec, peers: Peer[], location: FilterLocation): Sources {
  const parts = peers.map((peer) => resolvePeer(spec, peer, location));
  return {
    groups: uniq(parts.flatMap((part) => part.groups ?? [])),
    cidrs: uniq(parts.flatMap((part) => part.cidrs ?? [])),
    securityGroups: uniq(parts.flatMap((part) => part.securityGroups ?? [])),
  };
}

/** Whether pods take their addresses from the VPC, and not from `podCidrs`. */
export function usesVpcPodAddresses({ network }: Spec): boolean {
  return String(network.backend) === "eni";
}

function resolvePeer(spec: Spec, peer: Peer, { kind, networks }: FilterLocation): Partial<Sources> {
  const { apiCidrs, nodePortCidrs, joinCidrs } = spec.firewall;
  const localRanges = [...PRIVATE_RANGES, ...networks];
  if (typeof peer === "object") {
    if ("cidr" in peer) return { cidrs: [peer.cidr] };
    // A host cannot match on a security group; the VPC has already filtered by it.
    return kind === "vpc" ? { securityGroups: [peer.securityGroup] } : { cidrs: spec.aws ? localRanges : [] };
  }
  switch (peer) {
    case "control-planes":
      return { groups: [peer] };
    case "nodes":
    case "workers":
      return { groups: [peer], cidrs: joinCidrs };
    case "pods":
      if (!usesVpcPodAddresses(spec)) return { cidrs: spec.network.podCidrs };
      return kind === "vpc" ? { groups: ["nodes"] } : { cidrs: localRanges };
    case "operator":
      return { cidrs: apiCidrs.length > 0 ? apiCidrs : kind === "vpc" ? networks : ANYWHERE };
    case "clients":
      return { cidrs: nodePortCidrs.length > 0 ? nodePortCidrs : localRanges };
    case "anywhere":
      return { cidrs: ANYWHERE };
  }
}
