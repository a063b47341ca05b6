/** What follows from `kubernetes.virtualIp` and `loadBalancer`. */
import { type AddressRange, formatAddress, parseAddressRange, parseCidr, rangeContains } from "../util/address.ts";
import { isWindows, type NodeSpec } from "./fields/nodes.ts";
import type { Path } from "./problem.ts";
import type { Spec } from "./schema.ts";

/** VRRP has 255 router IDs for each family, and the last is the API's. */
export const API_ROUTER_ID = 255;
export const MAX_SERVICE_ADDRESS_COUNT = 254;

export interface FloatingEntry {
  /** As in the file: an address, a range or a CIDR. */
  text: string;
  range: AddressRange;
  path: Path;
  isVirtualIp: boolean;
}

export const hasAddressPool = ({ loadBalancer }: Spec): boolean => loadBalancer.addresses.length > 0;

export function listFloatingEntries({ kubernetes: { virtualIp }, loadBalancer }: Spec): FloatingEntry[] {
  const toEntry = (text: string, path: Path, isVirtualIp: boolean): FloatingEntry => ({
    text,
    range: parseAddressRange(text),
    path,
    isVirtualIp,
  });
  return [
    ...(virtualIp ? [toEntry(virtualIp, ["kubernetes", "virtualIp"], true)] : []),
    ...loadBalancer.addresses.map((text, index) => toEntry(text, ["loadBalancer", "addresses", index], false)),
  ];
}

export const hasFloatingIpv4 = (spec: Spec): boolean =>
  listFloatingEntries(spec).some(({ range }) => range.family === 4);

export function isFloatingAddress(spec: Spec, address: string): boolean {
  return listFloatingEntries(spec).some(({ range }) => rangeContains(range, address));
}

type Candidate = Pick<NodeSpec, "roles" | "labels" | "os">;

export function canHoldServiceAddresses(spec: Spec, node: Candidate): boolean {
  const isSelected = Object.entries(spec.loadBalancer.nodeSelector).every(([key, value]) => node.labels[key] === value);
  return hasAddressPool(spec) && isSelected && !isWindows(node);
}

export function canHoldEntry(spec: Spec, node: Candidate, { isVirtualIp }: FloatingEntry): boolean {
  return isVirtualIp ? node.roles.includes("control-plane") : canHoldServiceAddresses(spec, node);
}

/** Depends only on the address, so that nodes agree on it without the API. 254 consecutive addresses never collide. */
export function getServiceRouterId(address: string): number {
  return Number(parseCidr(address).first % BigInt(MAX_SERVICE_ADDRESS_COUNT)) + 1;
}

/** The start of `range`: enough addresses for every router ID, even if two are the link's network and broadcast. */
export function listAssignableAddresses({ family, first, last }: AddressRange): string[] {
  const count = Math.min(Number(last - first) + 1, MAX_SERVICE_ADDRESS_COUNT + 2);
  return Array.from({ length: count }, (_, offset) => formatAddress(family, first + BigInt(offset)));
}

/** The addresses of `networks` that no host may have: each one's first and, in IPv4, its broadcast address. */
export function listReservedAddresses(networks: string[]): string[] {
  return networks
    .map(parseCidr)
    .filter(({ first, last }) => last - first > 1n)
    .flatMap(({ family, first, last }) =>
      (family === 4 ? [first, last] : [first]).map((value) => formatAddress(family, value)),
    );
}
