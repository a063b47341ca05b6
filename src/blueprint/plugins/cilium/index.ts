import { resolveSource } from "../../../artifacts/catalog.ts";
import { locateCiliumChart } from "../../../catalog/sources.ts";
import { PATHS } from "../../../protocol/paths.ts";
import type { NetworkSpec } from "../../../spec/index.ts";
import { getVersions } from "../../../spec/versions.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { mergeSettings } from "../../../util/merge.ts";
import type { NetworkPlugin } from "../../types.ts";
import { buildPluginRelease, createNodeFlow, requireSettings } from "../parts.ts";
import { buildEniManagerFiles } from "./eni.ts";
import { checkCilium } from "./rules.ts";
import { buildCiliumValues, getOverhead, getTunnelProtocol } from "./values.ts";

const CILIUM_PORTS = { wireguard: 51871, health: 4240, hubble: 4244 };

export const cilium: NetworkPlugin = {
  validate: checkCilium,

  traits: ({ network }) => ({
    overhead: getOverhead(network),
    encapsulated: getTunnelProtocol(network) !== undefined,
    enforcesPolicy: true,
    hostSource: "unknown",
    replacesKubeProxy: requireSettings(network.cilium).kubeProxyReplacement,
    addressing: network.backend === "eni" ? "vpc" : undefined,
    admitHosts,
  }),

  flows({ network }) {
    const tunnel = getTunnelProtocol(network);
    const hubble = createNodeFlow("tcp", CILIUM_PORTS.hubble, "hubble", "Hubble's relay");
    return [
      ...(tunnel ? [createNodeFlow("udp", tunnel.port, tunnel.protocol)] : []),
      ...(network.backend === "wireguard" ? [createNodeFlow("udp", CILIUM_PORTS.wireguard, "wireguard")] : []),
      createNodeFlow("tcp", CILIUM_PORTS.health, "cilium-health", "Cilium's checks between nodes"),
      ...(usesHubble(network) ? [{ ...hubble, from: [...hubble.from, "pods" as const] }] : []),
    ];
  },

  releases(context) {
    const { values, patches } = requireSettings(context.spec.network.cilium);
    const source = resolveSource(context.spec, locateCiliumChart(getVersions(context.spec).cilium));
    return [
      buildPluginRelease({
        name: "cilium",
        source,
        values: mergeSettings(buildCiliumValues(context), values),
        patches,
      }),
    ];
  },

  host({ spec: { network } }, { facts }) {
    const tunnel = getTunnelProtocol(network);
    return {
      modules: [...(tunnel ? [tunnel.protocol] : []), ...(network.backend === "wireguard" ? ["wireguard"] : [])],
      files: network.backend === "eni" ? buildEniManagerFiles(facts) : [],
      cleanupTargets: {
        links: ["cilium_*", "lxc_health"],
        chains: ["CILIUM_*", "OLD_CILIUM_*"],
        ipsets: ["cilium_node_set_*"],
        routes: network.backend === "native" ? network.podCidrs : [],
        // For packets to and from its L7 proxy.
        routeTables: ["2004", "2005"],
        paths: [
          ...[`${PATHS.cniConfig}/05-cilium.conflist`, `${PATHS.cniBin}/cilium-cni`],
          ...["/run/cilium", "/sys/fs/bpf/cilium", "/etc/sysctl.d/99-zzz-override_cilium.conf"],
          // Pinned maps, whose connections and Services a later cluster would inherit. Other programs share the directory.
          "/sys/fs/bpf/tc/globals/cilium_*",
        ],
      },
    };
  },
};

function usesHubble(network: NetworkSpec): boolean {
  return Object(requireSettings(network.cilium).values.hubble).enabled === true;
}

/** An ipBlock never matches a node under Cilium, which matches hosts by security identity. */
function admitHosts(name: string, namespace: string, matchLabels: Record<string, string>): KubeObject {
  return {
    apiVersion: "cilium.io/v2",
    kind: "CiliumNetworkPolicy",
    metadata: { name, namespace },
    spec: {
      endpointSelector: { matchLabels },
      enableDefaultDeny: { ingress: false },
      ingress: [{ fromEntities: ["host", "remote-node", "kube-apiserver"] }],
    },
  };
}
