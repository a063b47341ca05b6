export type Arch = "amd64" | "arm64";

/** Components whose default version depends on the Kubernetes minor. */
export const MINOR_COMPONENTS = [
  ...["containerd", "runc", "cniPlugins", "crictl", "etcd", "coredns", "pause"],
  ...["calico", "cilium", "flannel", "metricsServer"],
] as const;

export const COMMON_COMPONENTS = [
  ...["haproxy", "traefik", "node", "helm"],
  ...["flannelCni", "kubeRouter", "kubeNetworkPolicies", "localPath", "gatewayApi"],
] as const;

export const COMPONENT_NAMES = [...MINOR_COMPONENTS, ...COMMON_COMPONENTS] as const;
export type Component = (typeof COMPONENT_NAMES)[number];
export type Versions = Record<Component, string>;

export interface MinorEntry {
  /** The newest patch release. */
  version: string;
  endOfLife: string;
  /** The first patch whose kube-proxy image has an nft that can read any host's sets. Null if none has. */
  safeNftablesFrom: string | null;
  components: Pick<Versions, (typeof MINOR_COMPONENTS)[number]>;
}

/** Kubernetes minors, inclusive. An absent bound is open. */
export interface MinorRange {
  from?: string;
  to?: string;
}

export interface Catalog {
  /** By minor, oldest first. */
  kubernetes: Record<string, MinorEntry>;
  common: Pick<Versions, (typeof COMMON_COMPONENTS)[number]>;
  /** By component and its `major.minor`: the Kubernetes minors that it supports. */
  support: Partial<Record<Component, Record<string, MinorRange>>>;
  /** By etcd `major.minor`: the oldest release from which a rolling upgrade to it is safe. */
  etcdUpgradeFrom: Record<string, string>;
  /** By the publisher's URL. */
  sha256: Record<string, string>;
}
