/** The source addresses of host traffic, as observed by a pod. Shared by the blueprint and the agent. */

import type { V1NetworkPolicyPeer, V1NetworkPolicyPort } from "@kubernetes/client-node";
import { uniq } from "es-toolkit";
import type { HostPolicyConfig, NodeInfo } from "../../../protocol/agent-config.ts";
import { ADDRESS_BITS, getAddressAt, getFamily, isAddress, isCidr, toCanonicalAddress } from "../../../util/address.ts";

export interface IngressRule {
  from: V1NetworkPolicyPeer[];
  ports?: V1NetworkPolicyPort[];
}

export function listHostSources(
  config: HostPolicyConfig,
  { addresses, podCidrs }: Pick<NodeInfo, "addresses" | "podCidrs">,
  annotations: Record<string, string> = {},
): string[] {
  const nodeSources =
    config.source === "subnet-address" ? podCidrs.filter(isCidr).map((subnet) => getAddressAt(subnet, 0)) : addresses;
  return [...nodeSources, ...config.annotations.flatMap((key) => annotations[key] ?? [])]
    .filter(isAddress)
    .map(toCanonicalAddress);
}

/** Returns no rule for empty `addresses`, since a rule without peers allows all sources. */
export function buildIngressRules(addresses: string[]): IngressRule[] {
  const from = uniq(addresses)
    .sort()
    .map((address) => ({ ipBlock: { cidr: `${address}/${ADDRESS_BITS[getFamily(address)]}` } }));
  return from.length > 0 ? [{ from }] : [];
}
