/** Which address each LoadBalancer Service gets. Pure. */
import { isEqual, partition } from "es-toolkit";
import { type AddressPool, FLOATING } from "../../../protocol/floating-addresses.ts";
import { listAssignableAddresses } from "../../../spec/floating-addresses.ts";
import { quoteValue } from "../../../spec/problem.ts";
import { type Family, getFamily, isAddress, parseAddressRange, toCanonicalAddress } from "../../../util/address.ts";
import { type Assignment, getRouterKey, indexAssignments, isInPool, type ServiceInfo, sortByAge } from "./services.ts";

export type StatusUpdate = Pick<ServiceInfo, "key" | "addresses" | "failureReason">;

type Outcome = { address?: string; failureReason?: string };

/**
 * Returns the statuses that must change. No update takes an address that another gives up, so any subset of them can
 * be written. A Service whose request cannot be met retains the address that it has.
 */
export function planStatusUpdates(pool: AddressPool, services: ServiceInfo[]): StatusUpdate[] {
  const assignments = indexAssignments(pool, services);
  const managed = sortByAge(services.filter(({ isManaged }) => isManaged));
  // Requests first, so that no other Service is given a requested address.
  return partition(managed, ({ requested }) => requested.length > 0)
    .flat()
    .flatMap((service) => {
      const outcomes = service.families.map((family) => {
        const outcome = selectAddress(pool, assignments, service, family);
        const { address } = outcome;
        if (address) assignments.set(getRouterKey(address), { address, service });
        return outcome;
      });
      const addresses = outcomes.flatMap(({ address }) => address ?? []);
      const failureReason =
        findRequestError(service) ?? outcomes.find(({ failureReason }) => failureReason)?.failureReason;
      const isCurrent = isEqual(addresses, service.addresses) && failureReason === service.failureReason;
      return isCurrent ? [] : [{ key: service.key, addresses, failureReason }];
    });
}

function findRequestError({ requested, families }: ServiceInfo): string | undefined {
  const malformed = requested.find((text) => !isAddress(text));
  if (malformed) return `the requested address ${quoteValue(malformed)} is not an IP address`;
  const requestedFamilies = requested.map(getFamily);
  if (new Set(requestedFamilies).size < requested.length) return "it requests two addresses of one family";
  const missing = requestedFamilies.find((family) => !families.includes(family));
  return missing && `it requests an IPv${missing} address, but spec.ipFamilies lacks IPv${missing}`;
}

function selectAddress(
  pool: AddressPool,
  assignments: Map<string, Assignment>,
  service: ServiceInfo,
  family: Family,
): Outcome {
  const current = service.addresses.find((address) => {
    const assignment = assignments.get(getRouterKey(address));
    return getFamily(address) === family && assignment?.service === service && assignment.address === address;
  });
  if (findRequestError(service)) return { address: current };
  const requested = service.requested.map(toCanonicalAddress).find((address) => getFamily(address) === family);
  if (requested) {
    const conflict = findConflict(pool, assignments.get(getRouterKey(requested)), service, requested);
    return conflict
      ? { address: current, failureReason: `the requested address ${requested} ${conflict}` }
      : { address: requested };
  }
  if (current) return { address: current };
  const allRanges = pool.addresses.map(parseAddressRange);
  const ranges = allRanges.filter((range) => range.family === family);
  if (ranges.length === 0) {
    const isOptional =
      !service.requiresAllFamilies && allRanges.some((range) => service.families.includes(range.family));
    return isOptional ? {} : { failureReason: `loadBalancer.addresses has no IPv${family} address` };
  }
  const address = ranges
    .flatMap(listAssignableAddresses)
    .find((address) => !pool.excluded.includes(address) && !assignments.has(getRouterKey(address)));
  return address ? { address } : { failureReason: `no IPv${family} address of loadBalancer.addresses is free` };
}

function findConflict(
  pool: AddressPool,
  owner: Assignment | undefined,
  service: ServiceInfo,
  requested: string,
): string | undefined {
  if (!isInPool(pool, requested)) return "is not in loadBalancer.addresses";
  if (!owner || owner.service === service) return undefined;
  // The owner is not named, since the reason is visible in another namespace.
  return owner.address === requested ? "belongs to another Service" : `has the VRRP router ID of ${owner.address}`;
}

/** A merge patch. `conditions` are the Service's current ones. */
export function buildStatusPatch(
  { addresses, failureReason }: Omit<StatusUpdate, "key">,
  conditions: { type: string }[] = [],
): { status: object } {
  const failure = {
    type: FLOATING.condition,
    status: "False",
    reason: "AllocationFailed",
    message: failureReason,
    lastTransitionTime: new Date().toISOString(),
  };
  return {
    status: {
      loadBalancer: { ingress: addresses.map((ip) => ({ ip })) },
      conditions: [
        ...conditions.filter(({ type }) => type !== FLOATING.condition),
        ...(failureReason ? [failure] : []),
      ],
    },
  };
}
