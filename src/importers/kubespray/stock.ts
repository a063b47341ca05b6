/** Variables whose omission loses nothing that the user chose. */
import type { Tree } from "../../spec/read/tree.ts";
import { getDraftPlugin } from "../common.ts";
import type { Draft } from "../draft.ts";
import { getStockChild, isStock, type StockValues } from "../stock.ts";
import type { Layer } from "./inventory.ts";
import { DEFAULTS } from "./known.ts";

const [OFF, ON] = [/^(false|no|off|0)$/i, /^(true|yes|on|1)$/i];
const TEMPLATE = /^\{[{%]/;
const PASSWORD_LOOKUP = /^\{\{ ?lookup\('password', credentials_dir/;

/** The values in Kubespray's sample inventory, from release 2.8 to 2.32. */
const SAMPLE_VALUES: StockValues = {
  ...DEFAULTS,
  bin_dir: "/usr/local/bin",
  calico_cni_name: "k8s-pod-network",
  calico_pool_blocksize: 26,
  default_kubelet_config_dir: TEMPLATE,
  dnsmasq_dns_server: TEMPLATE,
  enable_nat_default_gateway: ON,
  enable_nodelocaldns: ON,
  etcd_data_dir: "/var/lib/etcd",
  etcd_deployment_type: ["host", "docker", "kubeadm"],
  event_ttl_duration: "1h0m0s",
  helm_deployment_type: "host",
  k8s_image_pull_policy: "IfNotPresent",
  kube_api_anonymous_auth: ON,
  kube_api_pwd: PASSWORD_LOOKUP,
  kube_apiserver_insecure_port: 0,
  kube_cert_group: "kube-cert",
  kube_config_dir: "/etc/kubernetes",
  kube_image_repo: ["gcr.io/google-containers", "k8s.gcr.io", "registry.k8s.io"],
  kube_log_level: 2,
  kube_owner: "kube",
  kube_proxy_nodeport_addresses: [OFF, /^\{%-? if kube_proxy_nodeport_addresses_cidr/, /^[>|]/],
  kube_users: { kube: { pass: TEMPLATE, role: "admin", groups: "system:masters" } },
  kubeadm_certificate_key: PASSWORD_LOOKUP,
  kubeadm_patches: { enabled: OFF, source_dir: TEMPLATE, dest_dir: TEMPLATE },
  kubelet_deployment_type: "host",
  loadbalancer_apiserver_healthcheck_port: 8081,
  loadbalancer_apiserver_port: 6443,
  ndots: 2,
  nodelocaldns_health_port: 9254,
  nodelocaldns_ip: "169.254.25.10",
  nodelocaldns_second_health_port: 9256,
  nodelocaldns_secondary_skew_seconds: 5,
  ntp_servers: /^[0-3]\.pool\.ntp\.org/,
  resolvconf_mode: ["host_resolvconf", "docker_dns"],
  skydns_server_secondary: TEMPLATE,
};

/** Switches that are off in the sample, or that turn off something which Hawser does not run either. */
const OFF_BY_DEFAULT = new RegExp(
  [
    "_enabled?$|(^|_)enable_|^(deploy_netchecker|kubernetes_audit|auto_renew_certificates|remove_anonymous_access)$",
    "^(kube_(network_plugin_multus|(basic|token|oidc)_auth)|dynamic_kubelet_configuration|volume_cross_zone_attachment)$",
    "^(allow_unsupported_distribution_setup|no_proxy_exclude_workers|cilium_l2announcements|ntp_manage_config)$",
    "^(kubeconfig|kubectl)_localhost$|^nodelocaldns_bind_metrics_host_ip$",
  ].join("|"),
);

/** These configure the playbook's run, not the cluster. */
const ANSIBLE_ONLY = /^(ansible_(python|user_dir)|retry_|unsafe_show_logs|download_|local_release_dir|credentials_dir)/;

/** The variables of a feature that is off by default, and the switch that turns it on. */
const FEATURE_SWITCHES: [variables: RegExp, switchName: string][] = [
  ..."argocd cert_manager dashboard gateway_api ingress_alb ingress_nginx krew kube_vip local_path_provisioner local_volume_provisioner metallb metrics_server ntp"
    .split(" ")
    .map((feature): [RegExp, string] => [new RegExp(`^${feature}_`), `${feature}_enabled`]),
  [/^kube_oidc_/, "kube_oidc_auth"],
  [/^kube_webhook_token_auth/, "kube_webhook_token_auth"],
  [/^audit_/, "kubernetes_audit"],
  [/^coredns_k8s_external/, "enable_coredns_k8s_external"],
  [/^nvidia_/, "nvidia_accelerator_enabled"],
];

const PLUGINS = ["calico", "canal", "cilium", "flannel", "weave", "kube_ovn", "kube_router", "macvlan", "contiv"];

/** Call after the network is converted. */
export function createStockFilter(draft: Draft, layers: Layer[]): (name: string, tree: Tree) => boolean {
  const listValues = (name: string): string[] =>
    layers.flatMap(({ values }) => (values.has(name) ? String(values.get(name)?.value) : []));
  const isOff = (name: string): boolean => listValues(name).every((value) => OFF.test(value));
  const plugins = [getDraftPlugin(draft), ...listValues("kube_network_plugin").map((name) => name.replace("-", "_"))];
  const runtimes = listValues("container_manager");
  const unusedPrefixes = [
    ...PLUGINS.filter((plugin) => !plugins.includes(plugin)),
    ...["docker", "crio"].filter((runtime) => !runtimes.includes(runtime)),
    ...(listValues("enable_nodelocaldns").length > 0 && isOff("enable_nodelocaldns") ? ["nodelocaldns"] : []),
  ];
  const hasIpv6 = draft.list("network.podCidrs").some((range) => range.includes(":"));
  const unusedPatterns = [
    ANSIBLE_ONLY,
    ...unusedPrefixes.map((prefix) => new RegExp(`^${prefix}_`)),
    ...FEATURE_SWITCHES.flatMap(([variables, switchName]) => (isOff(switchName) ? variables : [])),
    ...(hasIpv6 ? [] : [/_ipv6$/]),
  ];
  return (name, tree) =>
    unusedPatterns.some((pattern) => pattern.test(name)) ||
    isStock(tree, getStockChild(SAMPLE_VALUES, name)) ||
    (OFF_BY_DEFAULT.test(name) && isStock(tree, OFF)) ||
    (name.endsWith("_dir") && isStock(tree, TEMPLATE));
}
