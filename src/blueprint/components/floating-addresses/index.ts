import { FLOATING, type FloatingAddressesConfig } from "../../../protocol/floating-addresses.ts";
import { canHoldServiceAddresses, hasAddressPool } from "../../../spec/floating-addresses.ts";
import { getFamily } from "../../../util/address.ts";
import { LINUX } from "../../objects.ts";
import type { ClusterNode, Component, Context, HostPart } from "../../types.ts";
import { buildKeepalivedFiles } from "./keepalived.ts";
import { buildLoadBalancerObjects } from "./objects.ts";

const VRRP_PROTOCOL = 112;
const NEIGHBOR_QUEUE_BYTES = "8192";

/** `kubernetes.virtualIp` and `loadBalancer`. The agent configures keepalived, which elects each address's holder. */
export const floatingAddresses: Component = {
  flows(spec) {
    if (!spec.kubernetes.virtualIp && !hasAddressPool(spec)) return [];
    const group = hasAddressPool(spec) ? "nodes" : "control-planes";
    const why = "VRRP, which elects the holders of floating addresses";
    return [{ name: "vrrp", protocol: VRRP_PROTOCOL, from: [group], to: group, why }];
  },

  objects: (context) => (hasAddressPool(context.spec) ? buildLoadBalancerObjects(context) : []),

  host(context, node) {
    const part = buildHolderPart(context, node);
    const isAllocator = node.controlPlane && hasAddressPool(context.spec);
    return isAllocator ? { ...part, controllers: { ...part.controllers, addressAllocator: true } } : part;
  },
};

function buildHolderPart({ spec, network }: Context, node: ClusterNode): HostPart {
  const virtualIp = node.controlPlane ? spec.kubernetes.virtualIp : undefined;
  const holdsServices = canHoldServiceAddresses(spec, node);
  if (!virtualIp && !holdsServices) return {};
  const { link, addresses } = node.facts;
  const labels = Object.entries({ ...spec.loadBalancer.nodeSelector, ...LINUX }).map((pair) => pair.join("="));
  const services: FloatingAddressesConfig["services"] = {
    labelSelector: labels.sort().join(","),
    proxy: network.replacesKubeProxy ? "plugin" : spec.network.kubeProxy,
  };
  // Advertisements to a failed peer wait for ARP. By default they fill the socket's buffer, and block those to all peers.
  const queueLimits = addresses.map((address) => [
    `net.ipv${getFamily(address)}.neigh.${link.name.replaceAll(".", "/")}.unres_qlen_bytes`,
    NEIGHBOR_QUEUE_BYTES,
  ]);
  return {
    executables: ["keepalived"],
    sysctls: holdsServices ? Object.fromEntries(queueLimits) : {},
    files: buildKeepalivedFiles(),
    units: [FLOATING.unit],
    controllers: {
      floatingAddresses: { interface: link.name, addresses, virtualIp, ...(holdsServices && { services }) },
    },
    cleanupTargets: { tables: [FLOATING.table] },
  };
}
