/** Paths on a Windows worker. The kubelet and kubeadm directories are their defaults. */
export const WINDOWS = {
  bin: "C:/k",
  config: "C:/k/hawser",
  plan: "C:/k/hawser/plan.json",
  join: "C:/k/hawser/join.ps1",
  kubeProxyScript: "C:/k/hawser/kube-proxy.ps1",
  kubeProxyConfig: "C:/k/hawser/kube-proxy.json",
  /** Authenticates each HostProcess pod as its own service account. */
  podKubeconfig: "C:/k/hawser/pod.kubeconfig",
  containerd: "C:/Program Files/containerd",
  cniBin: "C:/opt/cni/bin",
  cniConfig: "C:/etc/cni/net.d",
  leases: "C:/var/lib/cni/networks",
  kubelet: "C:/var/lib/kubelet",
  kubernetes: "C:/etc/kubernetes",
} as const;
