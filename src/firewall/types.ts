import type { Flow, NodeGroup } from "./flow.ts";

export type Traffic = Pick<Flow, "protocol" | "fromPort" | "toPort">;

/** An inbound flow of one host, with its peers resolved. */
export interface HostRule extends Traffic {
  name: string;
  to: NodeGroup;
  groups: NodeGroup[];
  cidrs: string[];
  /** True for a cluster-internal port, which is blocked for every source that no rule allows. */
  guarded: boolean;
}

/** The inbound policy of one host. It lists no workers, so adding or removing one does not change it. */
export interface HostPolicy {
  cluster: string;
  mode: "guard" | "strict";
  /** From cluster.yaml. The host adds the ports in its sshd configuration. */
  sshPort?: number;
  rules: HostRule[];
  /** Never derived from the API alone: deleting a Node must not partition etcd. */
  controlPlanes: string[];
  pods: string[];
  /** Whether other machines have addresses in `pods` too, as in a VPC. */
  podRangesAreShared: boolean;
  services: string[];
  /** `loadBalancer.addresses`. On a host that may hold them, the agent's own table restricts the ports. */
  loadBalancer?: { ranges: string[]; isCandidate: boolean };
  /** Non-node sources that may route to pods and Services through the host. Undefined allows all sources. */
  routedSources?: string[];
  /** The networks that the nodes are on. */
  networks: string[];
  joinCidrs: string[];
}

/** An address that the firewall treats as a node address. */
export interface AllowlistEntry {
  address: string;
  controlPlane: boolean;
}
