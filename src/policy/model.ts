/** Only the API object fields that NetworkPolicy evaluation needs, since an agent stores them for every pod. */
import type {
  V1Namespace,
  V1NetworkPolicy,
  V1NetworkPolicyPeer,
  V1NetworkPolicyPort,
  V1Pod,
} from "@kubernetes/client-node";
import { isAddress, toCanonicalAddress } from "../util/address.ts";
import { type AddressRange, toAddressRanges } from "./blocks.ts";
import { type Labels, type Selector, toSelector } from "./selector.ts";

export const PROTOCOLS = ["TCP", "UDP", "SCTP"] as const;
export type Protocol = (typeof PROTOCOLS)[number];

export const DIRECTIONS = ["egress", "ingress"] as const;
export type Direction = (typeof DIRECTIONS)[number];

export const NAMESPACE_NAME = "kubernetes.io/metadata.name";
/** A pod condition whose message lists the pod's addresses before the kubelet reports them. Users cannot write it. */
export const ADDRESS_CONDITION = "hawser.io/AddressesAssigned";
export const LAST_PORT = 65535;

export interface Port {
  protocol: Protocol;
  port: number;
}

export interface Pod {
  namespace: string;
  name: string;
  /** The UID that the container runtime uses. */
  uid: string;
  node: string | undefined;
  hostNetwork: boolean;
  labels: Labels;
  /** Empty once the pod has terminated, since its addresses may be reassigned. */
  addresses: string[];
  namedPorts: (Port & { name: string })[];
}

export interface Namespace {
  name: string;
  labels: Labels;
}

/** Without `namespaces`, the pods of the policy's own namespace. */
export interface PodPeer {
  pods: Selector;
  namespaces?: Selector;
}

export interface BlockPeer {
  cidr: string;
  except: string[];
  ranges: AddressRange[];
}

export type Peer = PodPeer | BlockPeer;

export interface PortRange {
  protocol: Protocol;
  first: number;
  last: number;
}

export type PortRule = PortRange | { protocol: Protocol; name: string };

/** No peers means any peer, and no ports means any port of any protocol. */
export interface Rule {
  peers: Peer[];
  ports: PortRule[];
}

/** A direction that is present isolates the selected pods, even when it has no rule. */
export interface Policy extends Partial<Record<Direction, Rule[]>> {
  namespace: string;
  name: string;
  /** Changes whenever the policy is edited or recreated. */
  revision: string;
  pods: Selector;
}

export function toPod({ metadata = {}, spec, status }: V1Pod): Pod {
  const isTerminated = status?.phase === "Succeeded" || status?.phase === "Failed";
  const announced = status?.conditions?.find(({ type }) => type === ADDRESS_CONDITION)?.message?.split(",") ?? [];
  const reported = status?.podIPs?.map(({ ip }) => ip) ?? (status?.podIP ? [status.podIP] : announced);
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
  return {
    namespace: metadata.namespace ?? "default",
    name: metadata.name ?? "",
    uid: metadata.annotations?.["kubernetes.io/config.mirror"] ?? metadata.uid ?? "",
    node: spec?.nodeName,
    hostNetwork: spec?.hostNetwork ?? false,
    labels: metadata.labels ?? {},
    addresses: isTerminated ? [] : reported.filter(isAddress).map(toCanonicalAddress),
    namedPorts: [...(spec?.containers ?? []), ...sidecars]
      .flatMap(({ ports }) => ports ?? [])
      .flatMap(({ name, protocol, containerPort }) =>
        name ? [{ name, protocol: toProtocol(protocol), port: containerPort }] : [],
      ),
  };
}

export function toNamespace({ metadata }: V1Namespace): Namespace {
  const name = metadata?.name ?? "";
  return { name, labels: { ...metadata?.labels, [NAMESPACE_NAME]: name } };
}

/** A policy in its JSON form. The client library's type renames `from`. */
export interface PolicyObject extends Pick<V1NetworkPolicy, "metadata"> {
  spec?: Pick<NonNullable<V1NetworkPolicy["spec"]>, "podSelector" | "policyTypes" | "egress"> & {
    ingress?: { from?: V1NetworkPolicyPeer[]; ports?: V1NetworkPolicyPort[] }[];
  };
}

export function toPolicy({ metadata = {}, spec }: PolicyObject): Policy {
  const defaultTypes = spec?.egress?.length ? ["Ingress", "Egress"] : ["Ingress"];
  const types = spec?.policyTypes?.length ? spec.policyTypes : defaultTypes;
  return {
    namespace: metadata.namespace ?? "default",
    name: metadata.name ?? "",
    revision: `${metadata.uid}/${metadata.generation}`,
    pods: toSelector(spec?.podSelector),
    ...(types.includes("Ingress") && { ingress: (spec?.ingress ?? []).map(({ from, ports }) => toRule(from, ports)) }),
    ...(types.includes("Egress") && { egress: (spec?.egress ?? []).map(({ to, ports }) => toRule(to, ports)) }),
  };
}

function toRule(peers: V1NetworkPolicyPeer[] = [], ports: V1NetworkPolicyPort[] = []): Rule {
  return { peers: peers.map(toPeer), ports: ports.map(toPortRule) };
}

function toPeer({ ipBlock, podSelector, namespaceSelector }: V1NetworkPolicyPeer): Peer {
  if (ipBlock) return { cidr: ipBlock.cidr, except: ipBlock.except ?? [], ranges: toAddressRanges(ipBlock) };
  // A peer type added by a later Kubernetes version must match nothing.
  if (!podSelector && !namespaceSelector) return { cidr: "", except: [], ranges: [] };
  return { pods: toSelector(podSelector), ...(namespaceSelector && { namespaces: toSelector(namespaceSelector) }) };
}

function toPortRule({ protocol: rawProtocol, port, endPort }: V1NetworkPolicyPort): PortRule {
  const protocol = toProtocol(rawProtocol);
  if (typeof port === "string") return { protocol, name: port };
  return { protocol, first: port ?? 0, last: endPort ?? port ?? LAST_PORT };
}

function toProtocol(rawProtocol = "TCP"): Protocol {
  return rawProtocol as Protocol;
}

export function getQualifiedName({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}/${name}`;
}
