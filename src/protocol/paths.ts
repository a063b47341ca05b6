/** Paths on a host. The blueprint writes to these and the agent reads them. */
export const PATHS = {
  home: "/opt/hawser",
  runtime: "/opt/hawser/runtime",
  node: "/opt/hawser/runtime/bin/node",
  agent: "/opt/hawser/agent.cjs",
  cniPlugin: "/opt/hawser/cni.cjs",
  bin: "/usr/local/bin",
  cniBin: "/opt/cni/bin",
  cniConfig: "/etc/cni/net.d",
  units: "/etc/systemd/system",

  config: "/etc/hawser",
  agentConfig: "/etc/hawser/agent.json",
  kubeadmConfig: "/etc/hawser/kubeadm.yaml",
  sharedKubeletConfig: "/etc/hawser/kubelet-shared.yaml",
  kubeconfig: "/etc/hawser/kubeconfig",
  secretValues: "/etc/hawser/secret-values.json",

  state: "/var/lib/hawser",
  record: "/var/lib/hawser/record.json",
  applied: "/var/lib/hawser/applied.json",
  generated: "/var/lib/hawser/manifests",
  cache: "/var/lib/hawser/cache",
  checkpoint: "/var/lib/hawser/checkpoint",
  originals: "/var/lib/hawser/originals",
  token: "/var/lib/hawser/token",
  members: "/var/lib/hawser/members.json",
  firstMembers: "/var/lib/hawser/first-members.json",
  joinedFiles: "/var/lib/hawser/joined-files.json",
  run: "/run/hawser",
  lock: "/run/hawser.lock",

  kubernetes: "/etc/kubernetes",
  manifests: "/etc/kubernetes/manifests",
  pki: "/etc/kubernetes/pki",
  ca: "/etc/kubernetes/pki/ca.crt",
  encryption: "/etc/kubernetes/pki/encryption.yaml",
  kubeletKubeconfig: "/etc/kubernetes/kubelet.conf",
  kubelet: "/var/lib/kubelet",
  kubeletConfig: "/var/lib/kubelet/config.yaml",
  kubeletFlags: "/var/lib/kubelet/kubeadm-flags.env",
  kubeletCredential: "/var/lib/kubelet/pki/kubelet-client-current.pem",
  etcd: "/var/lib/etcd",
  criSocket: "/run/containerd/containerd.sock",
  containerdConfig: "/etc/containerd/config.toml",
} as const;

export const UNITS = {
  agent: "hawser-agent.service",
  containerd: "containerd.service",
  kubelet: "kubelet.service",
} as const;

/** In a file's `restarts`, denotes the static pods that kubeadm generates. */
export const CONTROL_PLANE = "control plane";

/** The static pod of the API balancer. In a file's `restarts`, it denotes a reload. */
export const BALANCER = "api-balancer";
