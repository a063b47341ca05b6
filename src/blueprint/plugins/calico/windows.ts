import type { V1Container } from "@kubernetes/client-node";
import { toMirroredImage } from "../../../artifacts/catalog.ts";
import { getVersions } from "../../../spec/versions.ts";
import { toJson } from "../../../util/formats.ts";
import { SYSTEM_NAMESPACE } from "../../objects.ts";
import type { WindowsNetwork } from "../../types.ts";
import { buildWindowsDaemonSet } from "../../windows/host-process.ts";
import { WINDOWS } from "../../windows/paths.ts";
import { buildDirectApiEnvironment, buildHostVolume, toEnvVars } from "../parts.ts";
import { getTunnelSettings } from "../tunnel.ts";
import { buildResource, hasSingleBinary } from "./upstream.ts";

const NETWORK = "Calico";
const CONFLIST = "10-calico.conflist";
/** Upstream's installer copies this to CNI_NET_DIR after writing the credential that it references. */
const STAGED_CONFLIST = `${WINDOWS.config}/${CONFLIST}`;
const IMAGE_ROOT = "$env:CONTAINER_SANDBOX_MOUNT_POINT";

export const calicoOnWindows: WindowsNetwork = {
  objects({ spec }) {
    const { vni } = getTunnelSettings(spec.network);
    const nodeName = { field: "spec.nodeName" };
    const env = toEnvVars({
      ...buildDirectApiEnvironment(spec),
      DATASTORE_TYPE: "kubernetes",
      WAIT_FOR_DATASTORE: true,
      NO_DEFAULT_POOLS: true,
      NODENAME: nodeName,
      KUBERNETES_NODE_NAME: nodeName,
      IP: { field: "status.hostIP" },
      CALICO_NETWORKING_BACKEND: "vxlan",
      VXLAN_VNI: vni,
      FELIX_VXLANVNI: vni,
      FELIX_USAGEREPORTINGENABLED: false,
      CNI_PLUGIN_TYPE: "Calico",
      CNI_NET_DIR: WINDOWS.cniConfig,
      CNI_CONF_NAME: CONFLIST,
      CNI_NETWORK_CONFIG_FILE: STAGED_CONFLIST,
      SLEEP: false,
    });
    const volumeMounts = [
      { name: "cni-bin", mountPath: "/host/opt/cni/bin" },
      { name: "cni-config", mountPath: "/host/etc/cni/net.d" },
    ];
    const buildContainer = (name: string, image: string, script: string): V1Container => ({
      name,
      image: toMirroredImage(spec, `quay.io/calico/${image}-windows:v${getVersions(spec).calico}`),
      command: ["powershell.exe", "-NoProfile", "-ExecutionPolicy", "Bypass", "-Command", script],
      env,
      volumeMounts,
    });
    const installer = hasSingleBinary(spec) ? "calico.exe component cni install" : "install.exe";
    const buildServiceContainer = (name: string): V1Container =>
      buildContainer(name, "node", `Set-Location ${IMAGE_ROOT}/CalicoWindows; ./${name}-service.ps1`);
    return [
      // Windows cannot route to an address that its node has borrowed from another node's block.
      buildResource("IPAMConfig", "default", { strictAffinity: true, autoAllocateBlocks: true }),
      buildWindowsDaemonSet("calico-node-windows", SYSTEM_NAMESPACE, {
        serviceAccountName: "calico-node",
        initContainers: [
          buildContainer("install-cni", "cni", `& ${IMAGE_ROOT}/opt/cni/bin/${installer}; exit $LASTEXITCODE`),
        ],
        containers: [buildServiceContainer("node"), buildServiceContainer("felix")],
        volumes: [buildHostVolume("cni-bin", WINDOWS.cniBin), buildHostVolume("cni-config", WINDOWS.cniConfig)],
      }),
    ];
  },

  host({ spec: { network, dns } }, node) {
    const buildEndpointPolicy = (Value: object): object => ({ Name: "EndpointPolicy", Value });
    const calico = {
      type: "calico",
      name: NETWORK,
      mode: "vxlan",
      vxlan_vni: getTunnelSettings(network).vni,
      vxlan_mac_prefix: "0E-2A",
      windows_use_single_network: true,
      ...(network.mtu !== "auto" && { mtu: network.mtu }),
      nodename: node.name,
      nodename_file_optional: true,
      datastore_type: "kubernetes",
      kubernetes: { kubeconfig: `${WINDOWS.cniConfig}/calico-kubeconfig` },
      policy: { type: "k8s" },
      ipam: { type: "calico-ipam" },
      capabilities: { dns: true },
      DNS: { Nameservers: [dns.address], Search: [`svc.${dns.domain}`] },
      policies: [
        buildEndpointPolicy({ Type: "OutBoundNAT", ExceptionList: network.serviceCidrs }),
        ...network.serviceCidrs.map((cidr) =>
          buildEndpointPolicy({ Type: "SDNROUTE", DestinationPrefix: cidr, NeedEncap: true }),
        ),
      ],
    };
    return {
      hnsNetwork: NETWORK,
      sourceVip: { endpoint: `${NETWORK}_ep` },
      downloads: [],
      files: [{ path: STAGED_CONFLIST, content: toJson({ name: NETWORK, cniVersion: "0.3.1", plugins: [calico] }) }],
    };
  },
};
