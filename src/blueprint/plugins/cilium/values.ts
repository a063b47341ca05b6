import { uniq } from "es-toolkit";
import type { NetworkSpec } from "../../../spec/index.ts";
import { cilium } from "../../../spec/plugins/cilium.ts";
import { getFamily } from "../../../util/address.ts";
import type { Settings } from "../../../util/merge.ts";
import type { Context } from "../../types.ts";
import { buildDirectApiEnvironment, getPodRange, requireSettings } from "../parts.ts";
import { getTunnelSettings } from "../tunnel.ts";

const TUNNEL_OVERHEAD = { 4: 50, 6: 70 };
/** With padding, and on top of the tunnel that it encrypts. */
const WIREGUARD_OVERHEAD = 95;
const MAX_CLUSTER_NAME_LENGTH = 32;

const getPrimaryFamily = ({ podCidrs }: NetworkSpec): 4 | 6 => podCidrs.map(getFamily)[0] ?? 4;

export function getTunnelProtocol(network: NetworkSpec): { protocol: string; port: number } | undefined {
  const { backend } = network;
  if (backend === "wireguard") return { protocol: "vxlan", port: cilium.backends.vxlan.port };
  return backend === "vxlan" || backend === "geneve"
    ? { protocol: backend, port: getTunnelSettings(network).port }
    : undefined;
}

export function getOverhead(network: NetworkSpec): number {
  const tunnel = getTunnelProtocol(network) ? TUNNEL_OVERHEAD[getPrimaryFamily(network)] : 0;
  return tunnel + (network.backend === "wireguard" ? WIREGUARD_OVERHEAD : 0);
}

export function buildCiliumValues({ spec, nodes, podMtu }: Context): Settings {
  const { network } = spec;
  const { kubeProxyReplacement, maxUnavailable } = requireSettings(network.cilium);
  const [ipv4, ipv6] = [Boolean(getPodRange(network, 4)), Boolean(getPodRange(network, 6))];
  const api = buildDirectApiEnvironment(spec);
  // A bundle holds one architecture of each image, which the digest of the multi-arch index would not match.
  const imageByTag = { useDigest: false };
  return {
    cluster: { name: spec.name.slice(0, MAX_CLUSTER_NAME_LENGTH).replace(/-+$/, "") },
    k8sServiceHost: api.KUBERNETES_SERVICE_HOST,
    k8sServicePort: api.KUBERNETES_SERVICE_PORT,
    ipv4: { enabled: ipv4 },
    ipv6: { enabled: ipv6 },
    enableIPv4Masquerade: ipv4 && network.masquerade,
    enableIPv6Masquerade: ipv6 && network.masquerade,
    MTU: podMtu + getOverhead(network),
    ...(network.backend === "eni" ? buildEniValues(network, nodes) : buildNodeSubnetValues(network)),
    ...(network.backend === "wireguard" && { encryption: { enabled: true, type: "wireguard" } }),
    kubeProxyReplacement,
    // Without the replacement, only portmap serves hostPort.
    ...(kubeProxyReplacement
      ? { nodePort: { range: network.nodePortRange.replace("-", ",") } }
      : { cni: { chainingMode: "portmap" } }),
    ...(network.interface && { extraConfig: { "direct-routing-device": network.interface } }),
    rollOutCiliumPods: true,
    updateStrategy: { rollingUpdate: { maxUnavailable } },
    image: imageByTag,
    envoy: { image: imageByTag, rollOutPods: true },
    operator: { image: imageByTag, rollOutPods: true, replicas: Math.min(2, nodes.length) },
    hubble: {
      enabled: false,
      relay: { image: imageByTag },
      ui: { backend: { image: imageByTag }, frontend: { image: imageByTag } },
    },
  };
}

/** Cilium's default pool would be 10.0.0.0/8, whatever the cluster's range is. */
function buildNodeSubnetValues(network: NetworkSpec): Settings {
  const [ipv4, ipv6] = [getPodRange(network, 4), getPodRange(network, 6)];
  const tunnel = getTunnelProtocol(network);
  const routing = tunnel
    ? {
        routingMode: "tunnel",
        tunnelProtocol: tunnel.protocol,
        tunnelPort: tunnel.port,
        underlayProtocol: `ipv${getPrimaryFamily(network)}`,
      }
    : {
        routingMode: "native",
        autoDirectNodeRoutes: true,
        ...(ipv4 && { ipv4NativeRoutingCIDR: ipv4 }),
        ...(ipv6 && { ipv6NativeRoutingCIDR: ipv6 }),
      };
  const k8s = { requireIPv4PodCIDR: Boolean(ipv4), requireIPv6PodCIDR: Boolean(ipv6) };
  return { ipam: { mode: "kubernetes" }, k8s, ...routing };
}

function buildEniValues(network: NetworkSpec, nodes: Context["nodes"]): Settings {
  const { subnetIds } = requireSettings(network.cilium);
  return {
    ipam: { mode: "eni" },
    routingMode: "native",
    // Cilium has no pod CIDR in ENI mode, so it masquerades by egress interface.
    ...(network.masquerade && {
      egressMasqueradeInterfaces: uniq(nodes.map(({ facts }) => facts.link.name))
        .sort()
        .join(" "),
    }),
    eni: { enabled: true, ...(subnetIds.length > 0 && { nodeSpec: { subnetIDs: subnetIds } }) },
  };
}
