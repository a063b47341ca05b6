/** What the blueprint, the agent and the diagnostics share about `kubernetes.virtualIp` and `loadBalancer`. */
import { PATHS } from "./paths.ts";

/** Not on disk: a host that reboots has no Service rules until it reaches the API, and must hold no stale address. */
const DIRECTORY = `${PATHS.run}/floating-addresses`;

export const FLOATING = {
  unit: "hawser-keepalived.service",
  table: "inet hawser_floating",
  /** The name of the pool's ConfigMap and of the allocator's Lease, in kube-system. */
  name: "hawser-load-balancer",
  class: "hawser.io/vrrp",
  /** The Service annotation that requests addresses, separated by commas. */
  annotation: "hawser.io/load-balancer-addresses",
  /** The type of the Service condition that says why a Service has no address. */
  condition: "hawser.io/AddressAssigned",
  directory: DIRECTORY,
  instances: `${DIRECTORY}/instances.conf`,
  /** Input for `ip -batch` that deletes every floating address. */
  deletions: `${DIRECTORY}/deletions`,
  state: `${DIRECTORY}/state.json`,
  /** A session creates the request. The daemon hands the addresses over, then renames it to the marker. */
  releaseRequest: `${DIRECTORY}/release-request`,
  releaseMarker: `${DIRECTORY}/released`,
} as const;

/** The one `ineligibleReason` that depends on a workload, not on the node. */
export const NO_LOCAL_ENDPOINT = "it has no ready endpoint, and externalTrafficPolicy is Local";

export interface FloatingAddressesConfig {
  interface: string;
  /** This node's own addresses, primary family first. */
  addresses: string[];
  virtualIp?: string;
  /** Set on the nodes that may hold Service addresses. */
  services?: {
    /** Selects the VRRP peers among the Nodes. */
    labelSelector: string;
    proxy: "iptables" | "nftables" | "ipvs" | "plugin";
  };
}

export interface AddressPool {
  /** Ranges, CIDRs and single addresses. */
  addresses: string[];
  /** The link's network and broadcast addresses, where `addresses` includes them. */
  excluded: string[];
}

/** One address, as one of its candidate nodes sees it. */
export interface FloatingAddress {
  address: string;
  /** As "namespace/name". Absent for the API's address. */
  service?: string;
  /** The ports that accept traffic, as "tcp/80". */
  ports: string[];
  /** The other candidates' addresses. */
  peers: string[];
  /** Why this node cannot hold the address. */
  ineligibleReason?: string;
  /** True if the node should hold it only when no other can. */
  isLastResort?: boolean;
  /** True if no node can serve it: `externalTrafficPolicy: Local` without any endpoint. */
  lacksEndpoints?: boolean;
}

/** The content of `FLOATING.state`. */
export interface FloatingState {
  interface: string;
  addresses: FloatingAddress[];
  /** The Services that the allocator could not give an address. */
  pending: { service: string; reason: string }[];
  /** False until this node has read the Services, if it may hold their addresses. */
  isSynced: boolean;
}
