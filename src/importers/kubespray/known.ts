import type { Reasons } from "../draft.ts";

/** Kubespray's own defaults, where an importer needs them or a reference may name them. */
export const DEFAULTS = {
  cluster_name: "cluster.local",
  dns_domain: "{{ cluster_name }}",
  kube_network_plugin: "calico",
  kube_pods_subnet: "10.233.64.0/18",
  kube_service_addresses: "10.233.0.0/18",
  kube_pods_subnet_ipv6: "fd85:ee78:d8a6:8607::1:0000/112",
  kube_service_addresses_ipv6: "fd85:ee78:d8a6:8607::1000/116",
  kube_network_node_prefix: 24,
  kube_network_node_prefix_ipv6: 120,
  kube_apiserver_port: 6443,
  kube_proxy_mode: "ipvs",
} as const;

export const REASONS: Reasons = [
  [/^(calico|cilium)_pool_cidr/, "pods get all of network.podCidrs; set that to this range to keep it"],
  [/^ansible_/, "the variable configures only Ansible"],
  [/_dir$|^kube_(owner|cert_group)$|_deployment_type$/, "Hawser lays out the hosts as kubeadm does"],
  [/^(docker|crio)_/, "Hawser runs containerd"],
  [/nodelocaldns/, "Hawser runs no node-local DNS cache; pods query the DNS Service"],
  [/^kube_vip_/, "kubernetes.virtualIp has no such setting"],
  [/^(nginx|haproxy|loadbalancer_apiserver)_/, "each node balances over the control planes by itself"],
  [/^(metallb|metrics_server|local_path_provisioner|gateway_api)_/, "Hawser's equivalent has no such setting"],
  [
    /^(cert_manager|argocd|helm|dashboard|registry|local_volume_provisioner|nvidia)_/,
    "Hawser does not install it; list it under addons",
  ],
  [
    /^(kube_(apiserver|api|controller|scheduler|proxy|feature|webhook)|kubelet|audit|tls|event_ttl|kubernetes_audit)/,
    "cluster.yaml has no equivalent field; set the component's flag under overrides",
  ],
  [/_(image_repo|download_url)$|^(registry_host|files_repo)$/, "see artifacts.registry and artifacts.mirrors"],
];
