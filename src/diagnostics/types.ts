import type { HostHealth } from "../agent/probe/health/index.ts";
import type { Inspection } from "../agent/probe/inspect.ts";
import type { Flow } from "../firewall/flow.ts";
import type { Drop } from "../protocol/trace.ts";
import type { Cause } from "./causes.ts";

/** Each kind of probe, with what it is called in a report. */
export const PROBES = {
  flow: "port between hosts",
  mtu: "full-size packet between hosts",
  tunnel: "host to a node's pod subnet",
  pod: "pod to pod",
  large: "large transfer between pods",
  "host-to-pod": "host to pod",
  "api-to-pod": "API server to pod",
  "api-to-kubelet": "API server to kubelet",
  service: "Service",
  "local-service": "Service within a node",
  "node-port": "NodePort",
  dns: "DNS",
  "dns-server": "DNS server",
  "dns-external": "DNS for outside names",
  ingress: "ingress",
  deny: "deny policy",
} as const;

export type ProbeKind = keyof typeof PROBES;

/** The value of `from` when the API server's host is unknown. It is not a valid node name. */
export const API_SERVER = "API server";

export interface Probe {
  kind: ProbeKind;
  from: string;
  /** Absent where the cluster picks the destination, as for a Service. */
  to?: string;
  protocol: "tcp" | "udp";
  address: string;
  port: number;
  /** The flow that it tests. */
  flow?: string;
  /** Of the packet, in bytes. */
  size?: number;
  /** An HTTP host, or a DNS name. Without a final dot, that is relative to the cluster's Service domain. */
  name?: string;
  /** A DNS response must have one of these addresses or, if there are none, no address. If absent, any response passes. */
  expected?: string[];
}

export interface Outcome {
  status: "passed" | "failed" | "skipped";
  detail?: string;
  /** The largest packet that did arrive. */
  limit?: number;
  /** The addresses in a DNS response that was not the expected one. */
  answers?: string[];
  /** The rule that a trace saw drop its packets. */
  drop?: TracedDrop;
  /** True if it was skipped because no command could be run in its source pod. */
  isExecFailure?: boolean;
  /** True if the API server could not open a connection to the kubelet or the pod. */
  isUnreachable?: boolean;
}

export type TracedDrop = Omit<Drop, "packet"> & { node: string };

export const getProbeKey = ({ kind, from, to, address, port, flow, name }: Probe): string =>
  [kind, from, to, address, port, flow, name].join();

export type Result = Probe & Outcome;

export interface Finding {
  cause: Cause;
  nodes: string[];
  message: string;
  fix: string;
  evidence: string[];
  /** How many failed probes it accounts for. */
  probes: number;
}

export interface Skip {
  probe: string;
  nodes: string[];
  reason: string;
}

export interface CheckedNode {
  name: string;
  controlPlane: boolean;
  worker: boolean;
  /** Primary family first. */
  addresses: string[];
  podCidrs: string[];
  link?: { name: string; mtu: number };
  /** True if the host is unprovisioned. */
  unprovisioned?: boolean;
  /** Why the node is excluded from all probes. */
  absent?: { cause: Cause; reason: string; fix?: string };
  /** A CNI file that the runtime would use instead of the network plugin's. */
  conflictingCniFile?: string;
  /** The pressure conditions of its Node that are true, such as DiskPressure. */
  pressures?: string[];
  health?: HostHealth;
  /** Why `health` could not be read. */
  healthFailure?: string;
  /** How its etcd member's data differs from what the host recorded. */
  etcdDataProblem?: string;
  /** As they were before any probe pod started, since the CNI plugins turn forwarding on. */
  sysctls?: Record<string, string | undefined>;
  inspection?: Inspection;
  /** Bounds, in milliseconds, on how far its clock is ahead of this machine's. */
  clock?: { minOffsetMs: number; maxOffsetMs: number };
  portsInUse?: string[];
  /** The addresses of its server and client pods, or why they did not start. */
  pods?: { addresses: string[]; clientAddresses: string[] } | PodFailure;
}

export interface PodFailure {
  failureKind: "sandbox" | "image" | "timeout" | "other";
  reason: string;
  /** True if no pod was created, because the Node is not Ready. */
  isNotReady?: boolean;
}

export interface WebhookFailure {
  name: string;
  /** As kubectl names it: TYPE/NAME. */
  configuration?: string;
  reason: string;
}

/** The network settings: from cluster.yaml, or as detected. */
export interface NetworkFacts {
  plugin: string;
  podCidrs: string[];
  serviceCidrs: string[];
  overhead: number;
  /** The names of the network plugin's own flows. */
  podFlows: string[];
  /** True without a cluster.yaml, so that no fix may refer to `hawser up`. */
  isUnmanaged?: boolean;
  lacksBridge?: boolean;
  /** True if pod packets follow the default route. */
  lacksHostRoutes?: boolean;
}

/** All that the diagnosis may read. Without access to the hosts, there is no `network` and there are no flows. */
export interface Evidence {
  nodes: CheckedNode[];
  flows: Flow[];
  network?: NetworkFacts;
  results: Result[];
  skipped: Skip[];
  notes?: string[];
  isApiUnavailable?: boolean;
  failedWebhooks?: WebhookFailure[];
  webhookReadError?: string;
}

export interface Report {
  ok: boolean;
  cluster: string;
  /** `preflight` on unprovisioned hosts, `cluster` over SSH, `kubeconfig` through the API alone. */
  mode: "preflight" | "cluster" | "kubeconfig";
  at: string;
  seconds: number;
  findings: Finding[];
  notes: string[];
  skipped: Skip[];
  nodes: Pick<CheckedNode, "name" | "controlPlane" | "addresses" | "podCidrs">[];
  flows: Flow[];
  results: Result[];
}

export const NO_HOST_ACCESS = "the probe needs SSH or --host-access";

export const TIMED_OUT = "timed out";
