import type { Arch } from "../catalog/types.ts";

/** Facts that can only be collected on the host. */
export interface HostFacts {
  arch: Arch;
  /** The addresses that the cluster uses, primary family first. */
  addresses: string[];
  /** The link that carries cluster traffic, and the networks that it is on. */
  link: { name: string; mtu: number; networks: string[] };
  /** A resolver file whose servers a pod can reach, if the host has one. */
  resolvConf?: string;
  securityModule?: "selinux" | "apparmor";
  /** Its kernel has no WireGuard, built in or as a module. */
  lacksWireguard?: boolean;
  /** Links that matter to the cluster and on which the kernel takes its IPv6 routes from a router. */
  advertisedLinks?: string[];
  /** Where pods have VPC addresses: the links of the cluster address, the SSH address and the default route. */
  hostLinks?: { name: string; mac?: string }[];
  /** The configuration of a containerd that was installed before Hawser. */
  unmanagedContainerd?: { config: string };
}

/** What components create at run time, for `down` to remove. A trailing `*` in a link, chain or path matches any text. */
export interface CleanupTargets {
  links: string[];
  /** nftables tables, as "family name". */
  tables: string[];
  /** iptables chains. */
  chains: string[];
  paths: string[];
  /** Ranges within which routes may exist on links that are not removed. */
  routes?: string[];
  /** Routing tables, with the rules that look them up. */
  routeTables?: string[];
  ipsets?: string[];
  /** Comments of iptables rules that are in other chains and jump to none of `chains`. */
  ruleComments?: string[];
}
