import type { KubeObject } from "../util/kube-object.ts";
import type { FloatingAddressesConfig } from "./floating-addresses.ts";

/** One policy in each of some namespaces, whose rule a control plane's agent keeps in sync with the nodes. */
export interface HostPolicyConfig {
  name: string;
  namespaces: string[];
  source: "subnet-address" | "node-address";
  /** Node annotations that hold further addresses. */
  annotations: string[];
}

/** A control plane's agent turns token mounting off on the default service account of every other namespace. */
export interface DefaultAccountsConfig {
  except: string[];
}

/** What a host's agent needs in order to prevent forwarded traffic from appearing as the host's own. */
export interface RelayConfig {
  /** This node's pod subnets, and the cluster's ranges that they come from. */
  subnets: string[];
  podCidrs: string[];
  proxyMark: number;
  /** Set where policies allow the nodes' own addresses, which masquerading would apply to pod traffic. */
  nodesAreAdmitted: boolean;
}

export interface ForwardingConfig {
  podCidrs: string[];
}

/** What a control plane's agent needs in order to approve kubelets' serving certificates. */
export interface ServingCertificatesConfig {
  /** Whether the addresses in a Node's status count as its own. They do where only a cloud controller adds any. */
  cloudAddresses: boolean;
}

/** A control plane's agent deletes this APIService while its Service does not serve it, and restores it afterwards. */
export interface MetricsApiConfig {
  apiService: KubeObject;
}

export interface VxlanBackend {
  type: "vxlan";
  port: number;
  vni: number;
}

export interface WireguardBackend {
  type: "wireguard";
  port: number;
  /** The device is created by wireguard-go, which has a unit of its own and so outlives the agent. */
  userspace: boolean;
}

export type MeshBackend = VxlanBackend | WireguardBackend | { type: "host-gw" };

/** What a host's agent needs in order to connect its pods to those of the other nodes. */
export interface MeshConfig {
  backend: MeshBackend;
  mtu: number;
  interface: string;
  /** Tunnels run between the nodes' addresses of this family, whichever family their packets have. */
  address: string;
  /** This node's pod subnets, and the cluster's ranges that they come from. */
  subnets: string[];
  podCidrs: string[];
  serviceCidrs: string[];
  masquerade: boolean;
}

/** What a host's agent needs in order to enforce NetworkPolicy. */
export interface PolicyConfig {
  /** This node's pod subnets, and the cluster's ranges that they come from. */
  subnets: string[];
  podCidrs: string[];
  /** Whether pods' traffic to the nodes' own addresses takes a node's address as its source. */
  masquerade: boolean;
  /** The packet mark with which kube-proxy asks for masquerading. */
  proxyMark: number;
  /** Set where kube-proxy picks a Service's endpoint only after routing, as IPVS does. */
  lateServiceCidrs?: string[];
  /** The UDP port of a tunnel that does not authenticate its packets. */
  tunnelPort?: number;
}

/** The controllers that components configure in a host's agent. Each key has a directory in `agent/daemon`. */
export interface ControllerConfigs {
  firewall?: true;
  forwarding?: ForwardingConfig;
  mesh?: MeshConfig;
  policy?: PolicyConfig;
  servingCertificates?: ServingCertificatesConfig;
  hostPolicy?: HostPolicyConfig;
  defaultAccounts?: DefaultAccountsConfig;
  relay?: RelayConfig;
  metricsApi?: MetricsApiConfig;
  floatingAddresses?: FloatingAddressesConfig;
  addressAllocator?: true;
}

/** The agent's configuration file. */
export interface AgentConfig {
  node: string;
  server: string;
  duties: ControllerConfigs;
}

/** What every agent stores about every node. */
export interface NodeInfo {
  name: string;
  controlPlane: boolean;
  /** False for a node that was joined manually. Its addresses are then self-reported. */
  declared: boolean;
  addresses: string[];
  podCidrs: string[];
  wireguardKey?: string;
}
