import type { NetworkSpec } from "../../../spec/index.ts";
import { getVersions } from "../../../spec/versions.ts";
import { toJson } from "../../../util/formats.ts";
import type { WindowsNetwork } from "../../types.ts";
import { buildHostProcessContainer, buildWindowsDaemonSet } from "../../windows/host-process.ts";
import { WINDOWS } from "../../windows/paths.ts";
import { getGithubSource } from "../parts.ts";
import { getTunnelSettings } from "../tunnel.ts";
import { buildNetConf } from "./flanneld.ts";
import { ACCOUNT, NAMESPACE } from "./objects.ts";

const FLANNELD = `${WINDOWS.bin}/flanneld.exe`;
const NET_CONF = `${WINDOWS.config}/net-conf.json`;

const getHnsNetworkName = (network: NetworkSpec): string =>
  network.backend === "vxlan" ? `flannel.${getTunnelSettings(network).vni}` : "cbr0";

export const flannelOnWindows: WindowsNetwork = {
  objects({ spec }) {
    const command = [
      FLANNELD,
      "--kube-subnet-mgr",
      `--kubeconfig-file=${WINDOWS.podKubeconfig}`,
      `--net-config-path=${NET_CONF}`,
      "--iface=$(NODE_IP)",
      `--ip-masq=${spec.network.masquerade}`,
      "--iptables-forward-rules=false",
    ];
    const containers = [buildHostProcessContainer(spec, "kube-flannel", command)];
    return [buildWindowsDaemonSet("kube-flannel-ds-windows", NAMESPACE, { serviceAccountName: ACCOUNT, containers })];
  },

  host({ spec, podMtu }, node) {
    const { network } = spec;
    const isOverlay = network.backend === "vxlan";
    const name = getHnsNetworkName(network);
    const buildEndpointPolicy = (Type: string, Settings: object): object => ({
      Name: "EndpointPolicy",
      Value: { Type, Settings },
    });
    const buildRoutePolicy = (DestinationPrefix: string): object =>
      buildEndpointPolicy("SDNRoute", { DestinationPrefix, NeedEncap: true });
    const Exceptions = [...network.podCidrs, ...network.serviceCidrs];
    const Policies = [
      ...(network.masquerade ? [buildEndpointPolicy("OutBoundNAT", { Exceptions })] : []),
      ...network.serviceCidrs.map(buildRoutePolicy),
      isOverlay
        ? buildEndpointPolicy("ProviderAddress", { ProviderAddress: node.primaryAddress })
        : buildRoutePolicy(`${node.primaryAddress}/32`),
    ];
    const delegate = { type: isOverlay ? "win-overlay" : "win-bridge", apiVersion: 2, Policies };
    const plugins = [{ type: "flannel", capabilities: { portMappings: true, dns: true }, delegate }];
    const getReleaseUrl = (repository: string, version: string, file: string): string =>
      getGithubSource(spec, `flannel-io/${repository}/releases/download/v${version}/${file}`);
    return {
      hnsNetwork: name,
      sourceVip: isOverlay ? "reserved" : undefined,
      downloads: [
        { url: getReleaseUrl("flannel", getVersions(spec).flannel, "flanneld.exe"), path: FLANNELD },
        {
          url: getReleaseUrl("cni-plugin", getVersions(spec).flannelCni, "flannel-amd64.exe"),
          path: `${WINDOWS.cniBin}/flannel.exe`,
        },
      ],
      files: [
        { path: `${WINDOWS.cniConfig}/10-flannel.conflist`, content: toJson({ name, cniVersion: "1.0.0", plugins }) },
        { path: NET_CONF, content: toJson(buildNetConf(network, podMtu)) },
      ],
    };
  },
};
