import type { MeshConfig, NodeInfo } from "../../../protocol/agent-config.ts";
import {
  cidrContains,
  getFamily,
  getNetworkCidr,
  isAddress,
  isCidr,
  toCanonicalAddress,
} from "../../../util/address.ts";

export interface MeshPeer extends Pick<NodeInfo, "name" | "declared" | "wireguardKey"> {
  /** The remote tunnel endpoint: one of `addresses`. */
  address: string;
  addresses: string[];
  subnets: string[];
}

/** The other nodes that can be routed to. A Node's text reaches `ip` only after it has been parsed as an address. */
export function listMeshPeers(config: MeshConfig, localNodeName: string, nodes: NodeInfo[]): MeshPeer[] {
  const isRemotePodSubnet = (subnet: string): boolean =>
    isCidr(subnet) && config.podCidrs.some((range) => cidrContains(range, subnet)) && !config.subnets.includes(subnet);
  return nodes.flatMap(({ name, declared, wireguardKey, ...node }) => {
    const addresses = node.addresses.filter(isAddress).map(toCanonicalAddress);
    const address = findInSameFamily(addresses, config.address);
    const subnets = node.podCidrs.filter(isRemotePodSubnet).map(getNetworkCidr);
    const isPeer = name !== localNodeName && address && subnets.length > 0;
    return isPeer ? [{ name, declared, wireguardKey, address, addresses, subnets }] : [];
  });
}

export function findInSameFamily(candidates: string[], addressOrCidr: string): string | undefined {
  return candidates.find((candidate) => getFamily(candidate) === getFamily(addressOrCidr));
}
