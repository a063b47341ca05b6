/** flanneld itself, whether it runs alone or within canal. */
import type { V1EnvVar } from "@kubernetes/client-node";
import type { Flow } from "../../../firewall/flow.ts";
import { hasFloatingIpv4 } from "../../../spec/floating-addresses.ts";
import type { NetworkSpec, Spec } from "../../../spec/index.ts";
import type { CleanupTargets } from "../../../state/host-facts.ts";
import { getFamily } from "../../../util/address.ts";
import type { Settings } from "../../../util/merge.ts";
import type { NetworkTraits } from "../../types.ts";
import { buildDirectApiEnvironment, createNodeFlow, getPodRange, listWireguardFlows, toEnvVars } from "../parts.ts";
import { getTunnelSettings } from "../tunnel.ts";

/** The bytes that flanneld subtracts from its configured MTU, whichever family carries the tunnel. */
const MTU_OVERHEAD = { vxlan: 50, wireguard: 80 };
const VXLAN_OVER_IPV6 = 70;

export function getFlanneldTraits(network: NetworkSpec): Omit<NetworkTraits, "enforcesPolicy"> {
  const dataPlane = "flannel";
  if (network.backend === "host-gw") return { dataPlane, overhead: 0, encapsulated: false, hostSource: "node-address" };
  // Each family's pods are carried over that family.
  const vxlan = getPodRange(network, 6) ? VXLAN_OVER_IPV6 : MTU_OVERHEAD.vxlan;
  const overhead = network.backend === "wireguard" ? MTU_OVERHEAD.wireguard : vxlan;
  return { dataPlane, overhead, encapsulated: true, hostSource: "subnet-address" };
}

export function listFlanneldFlows({ network }: Spec): Flow[] {
  const { port } = getTunnelSettings(network);
  if (network.backend === "wireguard") return listWireguardFlows(network, port);
  return network.backend === "vxlan" ? [createNodeFlow("udp", port, "vxlan")] : [];
}

export function listFlanneldModules({ backend }: NetworkSpec): string[] {
  return backend === "vxlan" || backend === "wireguard" ? [backend] : [];
}

/** With host-gw the routes are on the host's link, and outlive flanneld. */
export function listFlanneldRoutes({ backend, podCidrs }: NetworkSpec): string[] {
  return backend === "host-gw" ? podCidrs : [];
}

export const FLANNELD_CLEANUP_TARGETS: CleanupTargets = {
  links: ["flannel.*", "flannel-v6.*", "flannel-wg*"],
  tables: ["ip flannel-ipv4", "ip6 flannel-ipv6"],
  chains: ["FLANNEL-*"],
  paths: ["/run/flannel"],
};

/** net-conf.json. */
export function buildNetConf(network: NetworkSpec, podMtu: number): Settings {
  const [ipv4, ipv6] = [getPodRange(network, 4), getPodRange(network, 6)];
  return {
    ...(ipv4 ? { Network: ipv4 } : { EnableIPv4: false }),
    ...(ipv6 && { EnableIPv6: true, IPv6Network: ipv6 }),
    Backend: buildBackendConfig(network, podMtu),
  };
}

function buildBackendConfig(network: NetworkSpec, podMtu: number): Settings {
  const { port, vni } = getTunnelSettings(network);
  if (network.backend === "vxlan") return { Type: "vxlan", VNI: vni, Port: port, MTU: podMtu + MTU_OVERHEAD.vxlan };
  if (network.backend === "host-gw") return { Type: "host-gw" };
  return { Type: "wireguard", ListenPort: port, ListenPortV6: port + 1, MTU: podMtu + MTU_OVERHEAD.wireguard };
}

export function buildFlanneldCommand(spec: Spec): string[] {
  return ["/opt/bin/flanneld", "--kube-subnet-mgr", `--ip-masq=${spec.network.masquerade}`, getInterfaceFlag(spec)];
}

function getInterfaceFlag(spec: Spec): string {
  const { network } = spec;
  // Given only a link, flanneld prefers a floating IPv4 address to one from DHCP. It skips the IPv6 ones, as deprecated.
  if (hasFloatingIpv4(spec)) return "--iface=$(NODE_IP)";
  if (network.interface) return `--iface=${network.interface}`;
  // The kubelet would read $(x) as a variable, and $$ as $.
  if (network.interfaceRegex) return `--iface-regex=${network.interfaceRegex.replace(/\$(?=[$(])/g, "$$$$")}`;
  // By default flanneld uses the default route's link, which often is not the cluster's.
  return network.podCidrs.map(getFamily)[0] === 6 ? "--public-ipv6=$(NODE_IP)" : "--iface=$(NODE_IP)";
}

export function buildFlanneldEnvironment(spec: Spec): V1EnvVar[] {
  return toEnvVars({
    NODE_NAME: { field: "spec.nodeName" },
    NODE_IP: { field: "status.hostIP" },
    ...buildDirectApiEnvironment(spec),
  });
}
