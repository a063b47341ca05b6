/** Where each publisher serves its releases. */
import type { Arch, Component } from "./types.ts";

/** The keys are those of `artifacts.mirrors`. */
export const PUBLISHERS = {
  kubernetes: "https://dl.k8s.io",
  github: "https://github.com",
  node: "https://nodejs.org/dist",
  helm: "https://get.helm.sh",
};

export interface FileSource {
  publisher: keyof typeof PUBLISHERS;
  path: string;
  /** The publisher's checksum file, if it has one. */
  checksumPath?: string;
}

export const KUBERNETES_BINARIES = ["kubeadm", "kubelet", "kubectl"] as const;
export const CALICO_MANIFESTS = ["calico", "calico-vxlan", "canal"] as const;
/** The resources of the Gateway API's standard channel. */
export const GATEWAY_RESOURCES = [
  ...["gatewayclasses", "gateways", "listenersets", "referencegrants", "backendtlspolicies"],
  ...["httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes"],
];

/** `checksumFile` is a suffix of `file` if it starts with a dot, and otherwise a file in `directory`. */
function locateFile(publisher: FileSource["publisher"], directory: string, file: string, checksumFile: string) {
  const checksumPath = `${directory}/${checksumFile.startsWith(".") ? file : ""}${checksumFile}`;
  return { publisher, path: `${directory}/${file}`, checksumPath } satisfies FileSource;
}

function locateAsset(repository: string, version: string, file: string, checksumFile: string): Required<FileSource> {
  return locateFile("github", `/${repository}/releases/download/v${version}`, file, checksumFile);
}

export function locateKubernetesBinary(name: string, version: string, arch: Arch): Required<FileSource> {
  return locateFile("kubernetes", `/release/v${version}/bin/linux/${arch}`, name, ".sha256");
}

export function locateHelm(version: string, arch: Arch, system = "linux"): Required<FileSource> {
  return locateFile("helm", "", `helm-v${version}-${system}-${arch}.tar.gz`, ".sha256sum");
}

export function locateCalicoManifest(version: string, name: string): FileSource {
  return { publisher: "github", path: `/projectcalico/calico/raw/v${version}/manifests/${name}.yaml` };
}

export function locateGatewayDefinition(version: string, resource: string): FileSource {
  const file = `config/crd/standard/gateway.networking.k8s.io_${resource}.yaml`;
  return { publisher: "github", path: `/kubernetes-sigs/gateway-api/raw/v${version}/${file}` };
}

/** In the repository behind helm.cilium.io. */
export function locateCiliumChart(version: string): FileSource {
  return { publisher: "github", path: `/cilium/charts/raw/master/cilium-${version}.tgz` };
}

/** The components that hosts install as files. */
export const HOST_FILES = {
  // The static build, because the other needs a newer glibc than RHEL 9 has.
  containerd: (version, arch) =>
    locateAsset("containerd/containerd", version, `containerd-static-${version}-linux-${arch}.tar.gz`, ".sha256sum"),
  runc: (version, arch) => locateAsset("opencontainers/runc", version, `runc.${arch}`, "runc.sha256sum"),
  cniPlugins: (version, arch) =>
    locateAsset("containernetworking/plugins", version, `cni-plugins-linux-${arch}-v${version}.tgz`, ".sha256"),
  crictl: (version, arch) =>
    locateAsset("kubernetes-sigs/cri-tools", version, `crictl-v${version}-linux-${arch}.tar.gz`, ".sha256"),
  etcd: (version, arch) => locateAsset("etcd-io/etcd", version, `etcd-v${version}-linux-${arch}.tar.gz`, "SHA256SUMS"),
  node(version, arch) {
    const file = `node-v${version}-linux-${arch === "amd64" ? "x64" : arch}.tar.gz`;
    return locateFile("node", `/v${version}`, file, "SHASUMS256.txt");
  },
} satisfies Partial<Record<Component, (version: string, arch: Arch) => Required<FileSource>>>;

export type HostComponent = keyof typeof HOST_FILES;

/** The name of each in a bundle and in a host's record. */
export const ARTIFACT_NAMES: Record<HostComponent, string> = {
  containerd: "containerd",
  runc: "runc",
  cniPlugins: "cni-plugins",
  crictl: "crictl",
  etcd: "etcd-tools",
  node: "node",
};

/** The flanneld that Calico's canal.yaml names, and that Hawser 0.1.0 ran. It predates flannel's move to ghcr.io. */
export const UPSTREAM_CANAL_FLANNEL = "0.24.4";

/** The components that run as images. */
export const IMAGES = {
  pause: (version) => `registry.k8s.io/pause:${version}`,
  etcd: (version) => `registry.k8s.io/etcd:${version}-0`,
  coredns: (version) => `registry.k8s.io/coredns/coredns:v${version}`,
  haproxy: (version) => `docker.io/library/haproxy:${version}-alpine`,
  traefik: (version) => `docker.io/library/traefik:v${version}`,
  flannel: (version) =>
    version === UPSTREAM_CANAL_FLANNEL
      ? `docker.io/flannel/flannel:v${version}`
      : `ghcr.io/flannel-io/flannel:v${version}`,
  flannelCni: (version) => `ghcr.io/flannel-io/flannel-cni-plugin:v${version}`,
  kubeRouter: (version) => `docker.io/cloudnativelabs/kube-router:v${version}`,
  kubeNetworkPolicies: (version) => `registry.k8s.io/networking/kube-network-policies:v${version}`,
  metricsServer: (version) => `registry.k8s.io/metrics-server/metrics-server:v${version}`,
  localPath: (version) => `docker.io/rancher/local-path-provisioner:v${version}`,
} satisfies Partial<Record<Component, (version: string) => string>>;

export type ImageComponent = keyof typeof IMAGES;

export function getPublisherUrl({ publisher, path }: FileSource): string {
  return PUBLISHERS[publisher] + path;
}
