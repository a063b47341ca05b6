import type { Flow } from "../../../firewall/flow.ts";
import { PATHS } from "../../../protocol/paths.ts";
import type { NetworkSpec } from "../../../spec/index.ts";
import { CALICO_VXLAN } from "../../../spec/plugins/calico.ts";
import { getFamily } from "../../../util/address.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import type { NetworkPlugin } from "../../types.ts";
import {
  buildPluginRelease,
  createNodeFlow,
  getPodRange,
  listWireguardFlows,
  requireSettings,
  toEnvVars,
} from "../parts.ts";
import { getTunnelSettings } from "../tunnel.ts";
import { checkCalico } from "./rules.ts";
import {
  buildTyphaClientEnvironment,
  buildTyphaObjects,
  isTyphaPatch,
  listTyphaFlows,
  listTyphaImages,
} from "./typha.ts";
import {
  buildConflist,
  buildFelixEnvironment,
  buildNodePatches,
  buildResource,
  FELIX_CLEANUP_TARGETS,
  getManifestSource,
} from "./upstream.ts";
import { calicoOnWindows } from "./windows.ts";

const BGP_PORT = 179;
const IP_IN_IP = 4;
/** Bytes without and with IPv6. WireGuard replaces the VXLAN header and does not add to it. */
const OVERHEAD: Record<string, [number, number]> = { vxlan: [50, 70], ipip: [20, 20], wireguard: [60, 80] };
/** The Node annotations that publish the host's source address inside each tunnel type. */
const TUNNEL_ADDRESS_ANNOTATIONS = [
  ...["IPv4VXLANTunnelAddr", "IPv6VXLANTunnelAddr", "IPv4IPIPTunnelAddr"],
  ...["IPv4WireguardInterfaceAddr", "IPv6WireguardInterfaceAddr"],
].map((name) => `projectcalico.org/${name}`);

/** WireGuard needs underlying pod routing (VXLAN), which is also the fallback until a peer has a key. */
const usesVxlan = ({ backend }: NetworkSpec): boolean => backend === "vxlan" || backend === "wireguard";
const getVxlanSettings = (network: NetworkSpec): typeof CALICO_VXLAN =>
  network.backend === "vxlan" ? getTunnelSettings(network) : CALICO_VXLAN;

export const calico: NetworkPlugin = {
  validate: checkCalico,

  traits: ({ network }) => ({
    overhead: OVERHEAD[network.backend ?? ""]?.[getPodRange(network, 6) ? 1 : 0] ?? 0,
    encapsulated: network.backend !== "bgp" && !requireSettings(network.calico).crossSubnet,
    enforcesPolicy: true,
    hostSource: "unknown",
    hostSourceAnnotations: TUNNEL_ADDRESS_ANNOTATIONS,
    addressing: "pool",
  }),

  flows(spec) {
    const { network } = spec;
    const ipip: Flow = { name: "ipip", protocol: IP_IN_IP, from: ["nodes"], to: "nodes", why: "pod traffic" };
    return [
      usesVxlan(network)
        ? createNodeFlow("udp", getVxlanSettings(network).port, "vxlan")
        : createNodeFlow("tcp", BGP_PORT, "bgp", "routes to pods"),
      ...(network.backend === "ipip" ? [ipip] : []),
      ...(network.backend === "wireguard" ? listWireguardFlows(network, getTunnelSettings(network).port) : []),
      ...listTyphaFlows(spec),
    ];
  },

  releases({ spec, podMtu }) {
    const { network } = spec;
    const { maxUnavailable, patches } = requireSettings(network.calico);
    const formatAssignFlag = (family: 4 | 6): string => String(Boolean(getPodRange(network, family)));
    const managedPatches = buildNodePatches({
      configMap: "calico-config",
      data: {
        veth_mtu: String(podMtu),
        cni_network_config: buildConflist({
          type: "calico-ipam",
          assign_ipv4: formatAssignFlag(4),
          assign_ipv6: formatAssignFlag(6),
        }),
      },
      daemonSet: "calico-node",
      maxUnavailable,
      containers: [
        {
          name: "calico-node",
          env: toEnvVars({ ...buildNodeEnvironment(network, podMtu), ...buildTyphaClientEnvironment(spec) }),
        },
      ],
    });
    const source = getManifestSource(spec, usesVxlan(network) ? "calico-vxlan" : "calico");
    return [
      buildPluginRelease({
        name: "calico",
        source,
        patches: [...managedPatches, ...patches.filter((patch) => !isTyphaPatch(patch))],
      }),
    ];
  },

  objects(context) {
    const { network } = context.spec;
    const { asNumber } = requireSettings(network.calico);
    return [
      ...network.podCidrs.map((cidr) => buildIpPool(network, cidr)),
      ...(asNumber ? [buildResource("BGPConfiguration", "default", { asNumber })] : []),
      ...buildTyphaObjects(context),
    ];
  },

  windows: calicoOnWindows,

  host({ spec }) {
    const { network } = spec;
    return {
      images: listTyphaImages(spec),
      modules: [
        ...(usesVxlan(network) ? ["vxlan"] : []),
        ...(network.backend === "ipip" || network.backend === "wireguard" ? [network.backend] : []),
      ],
      cleanupTargets: {
        ...FELIX_CLEANUP_TARGETS,
        // Not tunl0: the kernel creates it, and it cannot be deleted.
        links: [...FELIX_CLEANUP_TARGETS.links, "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"],
        routes: network.podCidrs,
        paths: [...FELIX_CLEANUP_TARGETS.paths, `${PATHS.cniConfig}/10-calico.conflist`],
      },
    };
  },
};

function buildNodeEnvironment(network: NetworkSpec, podMtu: number): Record<string, string | number | boolean> {
  const [hasIpv4, hasIpv6] = [Boolean(getPodRange(network, 4)), Boolean(getPodRange(network, 6))];
  const { port, vni } = getVxlanSettings(network);
  return {
    ...buildFelixEnvironment(network),
    // The environment variables would create a pool once and never update it, so Hawser manages IPPool objects.
    NO_DEFAULT_POOLS: true,
    // The kubelet's address is the one on network.interface, and the one that the firewall allows.
    IP: hasIpv4 ? "autodetect" : "none",
    ...(hasIpv4 ? { IP_AUTODETECTION_METHOD: "kubernetes-internal-ip" } : { CALICO_ROUTER_ID: "hash" }),
    ...(hasIpv6 && { IP6: "autodetect", IP6_AUTODETECTION_METHOD: "kubernetes-internal-ip" }),
    ...(usesVxlan(network) && { FELIX_VXLANPORT: port, FELIX_VXLANVNI: vni, FELIX_VXLANMTUV6: podMtu }),
    ...(network.backend === "wireguard" && {
      FELIX_WIREGUARDENABLED: hasIpv4,
      FELIX_WIREGUARDENABLEDV6: hasIpv6,
      FELIX_WIREGUARDLISTENINGPORT: getTunnelSettings(network).port,
      FELIX_WIREGUARDLISTENINGPORTV6: getTunnelSettings(network).port + 1,
      FELIX_WIREGUARDMTUV6: podMtu,
    }),
  };
}

function buildIpPool(network: NetworkSpec, cidr: string): KubeObject {
  const { crossSubnet, blockSize, blockSizeV6 } = requireSettings(network.calico);
  const getEncapsulationMode = (isUsed: boolean): string =>
    isUsed ? (crossSubnet ? "CrossSubnet" : "Always") : "Never";
  return buildResource("IPPool", `default-ipv${getFamily(cidr)}-ippool`, {
    cidr,
    blockSize: getFamily(cidr) === 4 ? blockSize : blockSizeV6,
    vxlanMode: getEncapsulationMode(usesVxlan(network)),
    ipipMode: getEncapsulationMode(network.backend === "ipip"),
    natOutgoing: network.masquerade,
    nodeSelector: "all()",
    allowedUses: ["Workload", "Tunnel"],
  });
}
