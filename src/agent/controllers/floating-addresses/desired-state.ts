/** The addresses for which this node is a candidate, and whether it can serve each. Pure. */
import type { V1EndpointSlice, V1Node } from "@kubernetes/client-node";
import { toNodeInfo } from "../../../blueprint/node-info.ts";
import type { NodeInfo } from "../../../protocol/agent-config.ts";
import {
  type AddressPool,
  type FloatingAddress,
  type FloatingState,
  NO_LOCAL_ENDPOINT,
} from "../../../protocol/floating-addresses.ts";
import { PORTS } from "../../../spec/ports.ts";
import { type Family, getFamily, isAddress } from "../../../util/address.ts";
import { indexAssignments, type ServiceInfo } from "./services.ts";

const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

export interface Candidate extends Pick<NodeInfo, "name" | "declared" | "addresses"> {
  isLastResort?: boolean;
}

/** An excluded node is still a last resort: kubeadm gives that label to every control plane that is not a worker. */
export function toCandidate(node: V1Node): Candidate {
  const { name, declared, addresses } = toNodeInfo(node);
  const isLastResort = Boolean(node.spec?.unschedulable) || node.metadata?.labels?.[EXCLUDE_LABEL] !== undefined;
  return { name, declared, addresses, isLastResort };
}

export interface SliceInfo {
  service: string;
  family: Family;
  readyNodes: string[];
  /** Also those whose pods are terminating but still respond. */
  servingNodes: string[];
}

export function toSliceInfo({ metadata, addressType, endpoints }: V1EndpointSlice): SliceInfo {
  const listNodes = (condition: "ready" | "serving"): string[] => {
    const matching = (endpoints ?? []).filter(
      ({ conditions }) => (conditions?.[condition] ?? conditions?.ready) !== false,
    );
    return [...new Set(matching.flatMap(({ nodeName }) => nodeName ?? []))].sort();
  };
  return {
    service: `${metadata?.namespace}/${metadata?.labels?.["kubernetes.io/service-name"]}`,
    family: addressType === "IPv6" ? 6 : 4,
    readyNodes: listNodes("ready"),
    servingNodes: listNodes("serving"),
  };
}

/** A node that its peers do not list receives no advertisement, and would take the address as a second holder. */
function buildMembership(
  node: string,
  candidates: Candidate[],
  address: string,
): Pick<FloatingAddress, "peers" | "ineligibleReason"> {
  const declared = candidates.filter(({ declared }) => declared);
  const peers = declared
    .filter(({ name }) => name !== node)
    .flatMap(({ addresses }) => addresses.filter((own) => isAddress(own) && getFamily(own) === getFamily(address)));
  const isListed = declared.some(({ name }) => name === node);
  return {
    peers: peers.sort(),
    ineligibleReason: isListed ? undefined : "its Node is deleted, or lacks the required labels",
  };
}

export function buildApiAddress(
  node: string,
  address: string,
  nodes: NodeInfo[],
  notReadyReason?: string,
): FloatingAddress {
  const controlPlanes = nodes.filter(({ controlPlane }) => controlPlane);
  const { peers, ineligibleReason = notReadyReason } = buildMembership(node, controlPlanes, address);
  return { address, ports: [`tcp/${PORTS.api}`], peers, ineligibleReason };
}

export interface ClusterView {
  pool: AddressPool;
  services: ServiceInfo[];
  slices: SliceInfo[];
  candidates: Candidate[];
}

export function buildServiceState(
  node: string,
  { pool, services, slices, candidates }: ClusterView,
): Pick<FloatingState, "addresses" | "pending"> {
  const slicesByService = Map.groupBy(slices, ({ service }) => service);
  const isLastResort = candidates.find(({ name }) => name === node)?.isLastResort;
  const assignments = [...indexAssignments(pool, services).values()].filter(({ service }) => service.isManaged);
  const addresses = assignments.map(({ address, service: { key, ports, isLocal } }): FloatingAddress => {
    const entry = { address, service: key, ports, isLastResort, ...buildMembership(node, candidates, address) };
    if (!isLocal) return entry;
    const familySlices = (slicesByService.get(key) ?? []).filter(({ family }) => family === getFamily(address));
    const ready = familySlices.flatMap(({ readyNodes }) => readyNodes);
    const serving = familySlices.flatMap(({ servingNodes }) => servingNodes);
    const hasEndpoint = (candidates.some(({ name }) => ready.includes(name)) ? ready : serving).includes(node);
    const endpointReason = hasEndpoint ? undefined : NO_LOCAL_ENDPOINT;
    return {
      ...entry,
      ineligibleReason: entry.ineligibleReason ?? endpointReason,
      lacksEndpoints: serving.length === 0,
    };
  });
  const pending = services
    .filter(({ isManaged, addresses, failureReason }) => isManaged && (failureReason || addresses.length === 0))
    .map(({ key, failureReason = "no control plane's agent has assigned one" }) => ({
      service: key,
      reason: failureReason,
    }));
  return { addresses, pending };
}
