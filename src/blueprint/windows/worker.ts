import { stringify } from "smol-toml";
import { getHostArtifact, getKubernetesBinary, getPinnedImage } from "../../artifacts/catalog.ts";
import type { Spec } from "../../spec/index.ts";
import { PORTS } from "../../spec/ports.ts";
import { toJson, toYaml } from "../../util/formats.ts";
import { buildKubeconfig, getApiEndpoint } from "../endpoint.ts";
import type { Context, Download, HostFile, WindowsHostNetwork, WindowsNode, WindowsWorker } from "../types.ts";
import { buildFirewallRules } from "./firewall.ts";
import { WINDOWS } from "./paths.ts";
import { buildJoinScript, KUBE_PROXY_SCRIPT } from "./scripts.ts";

const CRI_SOCKET = "npipe:////./pipe/containerd-containerd";
const SERVICE_ACCOUNT_DIRECTORY = "C:/var/run/secrets/kubernetes.io/serviceaccount";

export function buildWindowsWorker(context: Context, node: WindowsNode, network: WindowsHostNetwork): WindowsWorker {
  const { spec, controlPlanes } = context;
  const flows = context.flows.filter(({ to }) => to !== "control-planes");
  const files = [...network.files, ...buildKubeProxyFiles(spec, node, network), buildContainerdFile(spec)];
  const plan = {
    node: node.name,
    address: node.primaryAddress,
    privateFolders: [WINDOWS.bin, "C:/opt/cni", "C:/etc/cni", WINDOWS.kubernetes, WINDOWS.kubelet],
    downloads: [...listDownloads(spec), ...network.downloads],
    files,
    // Includes the local subnet, so that adding a node rarely requires a change on this one.
    nodes: ["LocalSubnet", ...[...context.nodes, ...context.windows].map(({ primaryAddress }) => primaryAddress)],
    firewall: buildFirewallRules(spec, flows),
    // Replaces the node-local load balancer of Linux nodes.
    forward: spec.kubernetes.endpoint
      ? undefined
      : [
          ...["listenaddress=127.0.0.1", `listenport=${PORTS.balancer}`],
          ...[`connectaddress=${controlPlanes[0]?.primaryAddress}`, `connectport=${PORTS.api}`],
        ],
    kubelet: buildKubeletCommand(spec, node),
    join: {
      apiVersion: "kubeadm.k8s.io/v1beta4",
      kind: "JoinConfiguration",
      discovery: { bootstrapToken: { apiServerEndpoint: getApiEndpoint(spec), token: "", caCertHashes: [] } },
      nodeRegistration: { name: node.name, criSocket: CRI_SOCKET },
    },
  };
  return { name: node.name, flows, files: [{ path: WINDOWS.join, content: buildJoinScript(plan) }, ...files] };
}

/** The same releases as on Linux, in their Windows builds. */
function listDownloads(spec: Spec): Download[] {
  const kubeadm = getKubernetesBinary(spec, "kubeadm", "amd64").url;
  const executables = ["kubeadm", "kubelet", "kube-proxy"].map((name) => {
    const url = kubeadm.replace(/linux\/amd64\/kubeadm$/, `windows/amd64/${name}.exe`);
    return { url, checksumUrl: `${url}.sha256`, path: `${WINDOWS.bin}/${name}.exe` };
  });
  const toWindowsUrl = (url: string): string =>
    url.replace(/[^/]+$/, (file) => file.replace("-static", "").replace("-linux-", "-windows-"));
  const toArchiveDownload = (
    { url, checksumUrl }: { url: string; checksumUrl: string },
    directory: string,
    strip: number,
  ): Download => ({
    url: toWindowsUrl(url),
    checksumUrl: toWindowsUrl(checksumUrl),
    folder: directory,
    strip,
  });
  return [
    ...executables,
    toArchiveDownload(getHostArtifact(spec, "containerd", "amd64"), WINDOWS.containerd, 1),
    toArchiveDownload(getHostArtifact(spec, "cniPlugins", "amd64"), WINDOWS.cniBin, 0),
  ];
}

function buildContainerdFile(spec: Spec): HostFile {
  const cri = {
    sandbox_image: getPinnedImage(spec, "pause"),
    cni: { bin_dir: WINDOWS.cniBin, conf_dir: WINDOWS.cniConfig },
  };
  const content = stringify({ version: 2, plugins: { "io.containerd.grpc.v1.cri": cri } });
  return { path: `${WINDOWS.containerd}/config.toml`, content };
}

/** kubeadm writes the cluster's KubeletConfiguration, which is for Linux. Flags override it. */
function buildKubeletCommand(spec: Spec, node: WindowsNode): string {
  const flags = {
    "windows-service": true,
    config: `${WINDOWS.kubelet}/config.yaml`,
    "bootstrap-kubeconfig": `${WINDOWS.kubernetes}/bootstrap-kubelet.conf`,
    kubeconfig: `${WINDOWS.kubernetes}/kubelet.conf`,
    "rotate-server-certificates": "true",
    "cert-dir": `${WINDOWS.kubelet}/pki`,
    "client-ca-file": `${WINDOWS.kubernetes}/pki/ca.crt`,
    "pod-manifest-path": "",
    "container-runtime-endpoint": CRI_SOCKET,
    "hostname-override": node.name,
    "node-ip": node.primaryAddress,
    "register-with-taints": node.taints.join(","),
    "cgroups-per-qos": false,
    "enforce-node-allocatable": "",
    "resolv-conf": "",
    "protect-kernel-defaults": false,
    ...(spec.kubernetes.cloudProvider === "external" && { "cloud-provider": "external" }),
  };
  const executable = `${WINDOWS.bin}/kubelet.exe`.replaceAll("/", "\\");
  return [executable, ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)].join(" ");
}

function buildKubeProxyFiles(spec: Spec, node: WindowsNode, { hnsNetwork, sourceVip }: WindowsHostNetwork): HostFile[] {
  const config = {
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    mode: "kernelspace",
    hostnameOverride: node.name,
    clusterCIDR: spec.network.podCidrs.join(","),
    clientConnection: { kubeconfig: WINDOWS.podKubeconfig },
    winkernel: { networkName: hnsNetwork, enableDSR: false },
  };
  return [
    { path: WINDOWS.kubeProxyConfig, content: toJson(config) },
    { path: WINDOWS.kubeProxyScript, content: KUBE_PROXY_SCRIPT },
    { path: WINDOWS.plan, content: toJson({ hnsNetwork, sourceVip }) },
    {
      path: WINDOWS.podKubeconfig,
      content: toYaml(
        buildKubeconfig(spec, `${SERVICE_ACCOUNT_DIRECTORY}/ca.crt`, {
          tokenFile: `${SERVICE_ACCOUNT_DIRECTORY}/token`,
        }),
      ),
    },
  ];
}
