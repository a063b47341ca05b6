import type { Arch, Artifact } from "../artifacts/types.ts";
import type { Flow } from "../firewall/flow.ts";
import type { ControllerConfigs } from "../protocol/agent-config.ts";
import type { NodeSpec, SecretRef, Spec } from "../spec/index.ts";
import type { Rule } from "../spec/rules/rule.ts";
import type { CleanupTargets, HostFacts } from "../state/host-facts.ts";
import type { KubeObject, ObjectRef } from "../util/kube-object.ts";
import type { AgentPackage } from "./bootstrap.ts";
import type { ExpandedReleases, Release } from "./release.ts";

export interface Facts extends ExpandedReleases {
  hosts: Record<string, HostFacts>;
  /** The pod subnets of every live Node, whether or not cluster.yaml lists it. */
  livePodCidrs: Record<string, string[]>;
  /** The images in `artifacts.bundle`. */
  bundledImages?: { reference: string; arch: Arch }[];
  /** The text of `artifacts.caFile`. */
  corporateCa?: string;
  /** True if the cluster supports manually joined nodes and still has one. */
  hasJoinedNodes?: boolean;
  /** `kubernetes.endpoint` is changing to or from the node-local load balancers. */
  retainsBalancer?: boolean;
  /** The results of the components' `queries`. "unknown" while an existing cluster's API is unavailable. */
  liveObjects?: KubeObject[] | "unknown";
  /** Absent when rendering. */
  createSelfSignedCertificate?: (dnsName: string) => { certificate: string; key: string };
  /** Absent when rendering. */
  loadAgentPackage?: () => AgentPackage;
  /** Returns a secret's value when applying, and a placeholder when rendering. */
  secret: (reference: SecretRef) => string;
  /** Like `secret`, for the certificates in a local file. `fieldName` names it in errors. */
  readCa: (path: string, fieldName: string) => string;
  /** Like `secret`, for the source of one of `hosts.files`. */
  readFile: (path: string) => string;
}

export interface ClusterNode extends NodeSpec {
  controlPlane: boolean;
  /** The first of `facts.addresses`. */
  primaryAddress: string;
  podCidrs: string[];
  facts: HostFacts;
}

/** The complete input of a component. */
export interface Context {
  spec: Spec;
  facts: Facts;
  /** The Linux nodes. */
  nodes: ClusterNode[];
  windows: WindowsNode[];
  controlPlanes: ClusterNode[];
  network: NetworkTraits;
  podMtu: number;
  flows: Flow[];
  /** `toYaml` for a document that most hosts share. Serializing it for each would dominate a large cluster's cost. */
  toSharedYaml(document: unknown): string;
}

export interface HostFile {
  path: string;
  content: string;
  /** Defaults to 0644, or 0600 for a secret. */
  mode?: number;
  /** Its content is never shown in a diff. */
  secret?: boolean;
  /** Units, `CONTROL_PLANE` or `BALANCER`, that must restart when it changes. */
  restarts?: string[];
  /** One of `restarts`. The new content takes effect only once that unit has restarted. */
  deferredUntil?: string;
  /** From the cluster file, with effects that Hawser cannot predict. Any change to it, or its removal, is gated. */
  userDefined?: boolean;
  /** Pods or their traffic depend on it, so a change rolls out within the budget even without a kubelet restart. */
  startsPods?: boolean;
  /** Written while the host is prepared, before it belongs to a cluster. */
  early?: boolean;
  /** Must succeed before the file is written. `STAGED_FILE` is replaced by the path of a staged copy. */
  validateCommand?: string[];
}

export const STAGED_FILE = "{staged file}";

export interface HostArtifact extends Artifact {
  restarts?: string[];
  /** Every new pod depends on it, so a new version rolls out within the budget even without a restart. */
  startsPods?: boolean;
}

/** One component's contribution to a host's configuration. */
export interface HostPart {
  /** Executables that the distribution's packages must provide. */
  executables?: string[];
  modules?: string[];
  sysctls?: Record<string, string>;
  artifacts?: HostArtifact[];
  images?: string[];
  files?: HostFile[];
  /** Units to enable and keep running. */
  units?: string[];
  controllers?: ControllerConfigs;
  cleanupTargets?: Partial<CleanupTargets>;
}

export interface HostBlueprint extends Required<Omit<HostPart, "controllers" | "cleanupTargets">> {
  /** The keys of `sysctls` that come from the cluster file, and are restored when it no longer has them. */
  userSysctls?: string[];
  cleanupTargets: CleanupTargets;
}

/** One object, or every object of a kind. */
export type LiveQuery = ObjectRef | (Omit<ObjectRef, "metadata"> & { collectionPath: string });

/** A part of the cluster, as pure functions. */
export interface Component {
  flows?(spec: Spec): Flow[];
  /** The live objects that its output depends on, such as those that another installer may own. */
  queries?(spec: Spec): LiveQuery[];
  /** Tells the operator what it leaves to another installer. */
  notes?(context: Context): string[];
  objects?(context: Context): KubeObject[];
  releases?(context: Context): Release[];
  host?(context: Context, node: ClusterNode): HostPart;
}

/** The properties of a network plugin that the rest of Hawser may depend on. */
export interface NetworkTraits {
  /** Bytes that the plugin adds to each packet. */
  overhead: number;
  /** False if pod packets cross the node network unencapsulated, so that its firewall must allow them. */
  encapsulated: boolean;
  enforcesPolicy: boolean;
  /** The source address of a host's traffic when it reaches a pod on another node. */
  hostSource: "subnet-address" | "node-address" | "unknown";
  /** The plugin that carries the traffic, if it is another one. Used to name the policy that allows host traffic. */
  dataPlane?: string;
  /** If `hostSource` is "unknown": the Node annotations in which the plugin publishes the address. */
  hostSourceAnnotations?: string[];
  /** If no ipBlock can match a host: builds a plugin-specific policy that allows host traffic to `podLabels`. */
  admitHosts?(name: string, namespace: string, podLabels: Record<string, string>): KubeObject;
  /** Set where pods do not take their addresses from their Node's subnet. */
  addressing?: "pool" | "vpc";
  replacesKubeProxy?: boolean;
  /** True if the plugin connects to containerd's Node Resource Interface. */
  usesNri?: boolean;
  /** True if the user installs the plugin, so nodes may stay NotReady after `up`. */
  external?: boolean;
}

export interface NetworkPlugin extends Component {
  traits(spec: Spec): NetworkTraits;
  /** Checks its settings against the rest of the file. */
  validate?: Rule;
  windows?: WindowsNetwork;
}

export interface Blueprint {
  spec: Spec;
  nodes: ClusterNode[];
  network: NetworkTraits;
  flows: Flow[];
  hosts: Record<string, HostBlueprint>;
  windows: WindowsNode[];
  releases: Release[];
  /** The images that the expanded releases name. */
  releaseImages: string[];
  objects: KubeObject[];
  notes: string[];
}

/** A node whose facts all come from cluster.yaml. */
export interface WindowsNode extends Omit<ClusterNode, "facts"> {
  facts: Pick<HostFacts, "arch" | "addresses">;
}

/** An executable to install at `path`, or a gzipped tar to extract into `folder`. */
export type Download = { url: string; checksumUrl?: string } & ({ path: string } | { folder: string; strip: number });

export interface WindowsHostNetwork {
  /** The HNS network that the plugin creates, and that kube-proxy programs. */
  hnsNetwork: string;
  /** On an overlay kube-proxy needs a pod address: that of an HNS endpoint, or one reserved from the node's subnet. */
  sourceVip?: "reserved" | { endpoint: string };
  downloads: Download[];
  files: HostFile[];
}

/** A network plugin's Windows support. */
export interface WindowsNetwork {
  objects(context: Context): KubeObject[];
  host(context: Context, node: WindowsNode): WindowsHostNetwork;
}

/** Hawser does not log in to Windows. It creates the Node, and an operator runs the first of `files`. */
export interface WindowsWorker {
  name: string;
  files: HostFile[];
  flows: Flow[];
}
