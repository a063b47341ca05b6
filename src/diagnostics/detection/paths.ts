/** Derives, without a cluster.yaml, what the probes between hosts need. Pure. */
import { uniq } from "es-toolkit";
import type { HostNetwork } from "../../agent/probe/pod-network.ts";
import { MESH } from "../../blueprint/plugins/mesh/names.ts";
import { createNodeFlow } from "../../blueprint/plugins/parts.ts";
import { createPortFlow, type Flow } from "../../firewall/flow.ts";
import { PORTS } from "../../spec/ports.ts";
import { type Family, getFamily } from "../../util/address.ts";
import { getMinLinkMtu, type HostPaths } from "../flow-probes.ts";
import type { CheckedNode } from "../types.ts";
import type { DetectedPlugin } from "./plugins.ts";

/** The name of an unrecognized plugin, as in "the pod network". */
export const UNKNOWN_PLUGIN = "pod";

/** Bytes added to each packet over IPv4. */
const OVERHEAD_BYTES: Record<string, number> = { vxlan: 50, geneve: 50, wireguard: 60, ipip: 20, udp: 28 };
const IP_HEADER_EXCESS: Record<Family, number> = { 4: 0, 6: 20 };

const KUBERNETES_FLOWS: Flow[] = [
  createPortFlow("tcp", PORTS.api, { name: "api", from: ["nodes"], to: "control-planes", why: "the Kubernetes API" }),
  createPortFlow("tcp", PORTS.etcdPeer, {
    name: "etcd-peer",
    from: ["control-planes"],
    to: "control-planes",
    why: "etcd's replication",
  }),
  createPortFlow("tcp", PORTS.kubelet, {
    name: "kubelet",
    from: ["control-planes"],
    to: "nodes",
    why: "logs and exec",
  }),
  // A range is not probed itself. It carries the full-size packets if the plugin has no UDP port.
  {
    name: "node-ports",
    protocol: "udp",
    fromPort: 30000,
    toPort: 32767,
    from: ["nodes"],
    to: "nodes",
    why: "NodePorts",
  },
];

/** For the mesh, whose settings are on the hosts, and for any other network with a route to each node's pod subnet. */
function detectFromHosts(networks: HostNetwork[]): DetectedPlugin {
  const isMesh = networks.some(
    ({ podBridge, tunnel }) => podBridge === MESH.bridge || tunnel?.name.startsWith("hawser."),
  );
  const { kind, udpPort } = networks.find(({ tunnel }) => tunnel?.udpPort)?.tunnel ?? {};
  return {
    name: isMesh ? "mesh" : UNKNOWN_PLUGIN,
    flows: kind && udpPort ? [createNodeFlow("udp", udpPort, kind)] : [],
    podCidrs: [],
    encapsulation: kind,
    hasHostRoutes: isMesh || kind !== undefined,
  };
}

export function deriveHostPaths(
  nodes: CheckedNode[],
  networks: HostNetwork[],
  plugin = detectFromHosts(networks),
): HostPaths {
  const { name, flows, encapsulation, hasHostRoutes } = plugin;
  const baseOverhead = OVERHEAD_BYTES[encapsulation ?? ""];
  const overhead = baseOverhead ? baseOverhead + IP_HEADER_EXCESS[getFamily(nodes[0]?.addresses[0] ?? "")] : 0;
  const tunnelMtus = networks.flatMap(({ tunnel }) => tunnel?.mtu ?? []);
  const linkMtus = networks.flatMap(({ link }) => link?.mtu ?? []);
  return {
    flows: [...flows, ...KUBERNETES_FLOWS],
    network: {
      plugin: name,
      podCidrs: plugin.podCidrs.length > 0 ? plugin.podCidrs : uniq(nodes.flatMap(({ podCidrs }) => podCidrs)),
      serviceCidrs: [],
      overhead,
      podFlows: flows.map((flow) => flow.name),
      isUnmanaged: true,
      lacksBridge: !networks.some(({ podBridge }) => podBridge),
      lacksHostRoutes: !hasHostRoutes,
    },
    // A link that is narrower than the tunnel needs is a fault, so the smallest link must not set the size.
    packetBytes:
      overhead > 0 && tunnelMtus.length > 0 && linkMtus.length > 0
        ? Math.min(Math.min(...tunnelMtus) + overhead, Math.max(...linkMtus))
        : getMinLinkMtu(nodes),
  };
}
