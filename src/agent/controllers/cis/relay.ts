import { RELAY_TABLE } from "../../../blueprint/components/cis/relay.ts";
import type { NodeInfo, RelayConfig } from "../../../protocol/agent-config.ts";
import { getAddressAt, getFamily, isAddress, toCanonicalAddress } from "../../../util/address.ts";
import { createTableReconciler } from "../../nftables.ts";
import type { ControllerContext } from "../context.ts";

export function startRelay(config: RelayConfig, { nodes, reconcile }: ControllerContext): void {
  const loadTable = createTableReconciler(RELAY_TABLE);
  reconcile("relay", config.nodesAreAdmitted ? [nodes] : [], () =>
    loadTable(buildRelayTable(config, nodes.current ?? [])),
  );
}

/**
 * kube-proxy masquerades a NodePort client as the host when forwarding to another node, so the host-networking policy
 * would allow it. This chain runs first (the first SNAT wins) and uses the subnet's gateway address instead, which no
 * pod has and no policy names. A plugin that distinguishes these by itself does so earlier still.
 */
export function buildRelayTable(
  { subnets, podCidrs, proxyMark, nodesAreAdmitted }: RelayConfig,
  nodes: NodeInfo[],
): string {
  const nodeAddresses = nodesAreAdmitted ? nodes.flatMap(({ addresses }) => addresses).filter(isAddress) : [];
  const rules = subnets.flatMap((subnet) => {
    const isSameFamily = (other: string): boolean => getFamily(other) === getFamily(subnet);
    const ip = getFamily(subnet) === 4 ? "ip" : "ip6";
    const relayed = `meta mark & ${proxyMark} != 0 ${ip} daddr ${podCidrs.find(isSameFamily)} ${ip} daddr != ${subnet} fib saddr type != local`;
    // If it stayed set, the mark would cause the encapsulating packet to be masqueraded too.
    const relay = `${relayed} meta mark set meta mark ^ ${proxyMark} snat ${ip} to ${getAddressAt(subnet, 1)} fully-random`;
    const peers = nodeAddresses.filter(isSameFamily).map(toCanonicalAddress).join(", ");
    const keepSource = `meta mark & ${proxyMark} == 0 ${ip} saddr ${subnet} ${ip} daddr { ${peers} } snat ${ip} to ${ip} saddr`;
    return peers ? [relay, keepSource] : [relay];
  });
  return `chain postrouting {\ntype nat hook postrouting priority srcnat - 5\n${rules.join("\n")}\n}`;
}
