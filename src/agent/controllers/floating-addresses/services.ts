/** The parts of LoadBalancer Services that the allocator and the holders read. Pure. */
import type { V1Service } from "@kubernetes/client-node";
import { sortBy } from "es-toolkit";
import { withQuery } from "../../../kube/client.ts";
import { type AddressPool, FLOATING } from "../../../protocol/floating-addresses.ts";
import { getServiceRouterId } from "../../../spec/floating-addresses.ts";
import {
  type Family,
  getFamily,
  isAddress,
  parseAddressRange,
  rangeContains,
  toCanonicalAddress,
} from "../../../util/address.ts";

export const SERVICES_PATH: string = withQuery("/api/v1/services", { fieldSelector: "spec.type=LoadBalancer" });
export const POOL_PATH: string = withQuery("/api/v1/namespaces/kube-system/configmaps", {
  fieldSelector: `metadata.name=${FLOATING.name}`,
});

/** In order of precedence. The others are read so that a Service keeps its address after a migration. */
const REQUEST_ANNOTATIONS = [
  FLOATING.annotation,
  "metallb.io/loadBalancerIPs",
  "metallb.universe.tf/loadBalancerIPs",
  "kube-vip.io/loadbalancerIPs",
];

export interface ServiceInfo {
  /** As "namespace/name". */
  key: string;
  creationTime: string;
  /** False if its `loadBalancerClass` names another provider. */
  isManaged: boolean;
  families: Family[];
  requiresAllFamilies: boolean;
  /** As the user wrote them. */
  requested: string[];
  /** From its status. */
  addresses: string[];
  failureReason?: string;
  ports: string[];
  isLocal: boolean;
}

export function toServiceInfo({ metadata, spec, status }: V1Service): ServiceInfo {
  const request =
    REQUEST_ANNOTATIONS.map((name) => metadata?.annotations?.[name]).find(Boolean) ?? spec?.loadBalancerIP;
  return {
    key: `${metadata?.namespace}/${metadata?.name}`,
    creationTime: String(metadata?.creationTimestamp),
    isManaged: (spec?.loadBalancerClass ?? FLOATING.class) === FLOATING.class,
    families: (spec?.ipFamilies ?? []).map((name) => (name === "IPv6" ? 6 : 4)),
    requiresAllFamilies: spec?.ipFamilyPolicy === "RequireDualStack",
    requested: request?.split(/[,\s]+/).filter(Boolean) ?? [],
    addresses: (status?.loadBalancer?.ingress ?? []).flatMap(({ ip = "" }) =>
      isAddress(ip) ? toCanonicalAddress(ip) : [],
    ),
    failureReason: status?.conditions?.find(({ type }) => type === FLOATING.condition)?.message,
    ports: (spec?.ports ?? []).map(({ protocol = "TCP", port }) => `${protocol.toLowerCase()}/${port}`),
    isLocal: spec?.externalTrafficPolicy === "Local",
  };
}

export function isInPool({ addresses, excluded }: AddressPool, address: string): boolean {
  return !excluded.includes(address) && addresses.some((text) => rangeContains(parseAddressRange(text), address));
}

/** Two addresses with the same key cannot both be in use. */
export const getRouterKey = (address: string): string => `${getFamily(address)} ${getServiceRouterId(address)}`;

export const sortByAge = (services: ServiceInfo[]): ServiceInfo[] => sortBy(services, ["creationTime", "key"]);

export interface Assignment {
  address: string;
  service: ServiceInfo;
}

/** The pool's addresses that are in a Service's status, by router key. In a conflict, the oldest Service has it. */
export function indexAssignments(pool: AddressPool, services: ServiceInfo[]): Map<string, Assignment> {
  const assignments = new Map<string, Assignment>();
  for (const service of sortByAge(services)) {
    for (const address of service.addresses.filter((address) => isInPool(pool, address))) {
      if (!assignments.has(getRouterKey(address))) assignments.set(getRouterKey(address), { address, service });
    }
  }
  return assignments;
}
