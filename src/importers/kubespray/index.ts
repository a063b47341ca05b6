import { PORTS } from "../../spec/ports.ts";
import { UsageError } from "../../util/errors.ts";
import {
  convertCloudProvider,
  convertEndpoint,
  convertSans,
  convertUpstreams,
  convertVersion,
  replaceNginx,
} from "../common.ts";
import type { Draft } from "../draft.ts";
import { convertFlags } from "../flags.ts";
import { convertAddresses, hasApiVirtualIp } from "./addresses.ts";
import { convertFeatures } from "./features.ts";
import { readInventory } from "./files.ts";
import { DEFAULTS } from "./known.ts";
import { convertNetwork, convertRanges } from "./network.ts";
import { convertNodes } from "./nodes.ts";
import { type Lookup, Variables } from "./variables.ts";

export async function importKubespray(paths: string[], draft: Draft): Promise<void> {
  const inventory = await readInventory(paths, draft);
  const hosts = [...inventory.hosts.values()];
  const findFirstHost = (name: string) => hosts.find(({ parents }) => parents.has(inventory.group(name)));
  // Kubespray bootstraps from the first control plane, so that host's variables apply to the cluster.
  const first = findFirstHost("kube_control_plane") ?? findFirstHost("kube_node");
  if (!first) {
    const fix = "List the hosts under kube_control_plane and kube_node.";
    throw new UsageError(`${paths.join(" ")}: no host is a control plane or a node`, { fix });
  }
  const variables = new Variables(inventory, draft);
  const get = variables.createLookup(first);
  convertVersion(draft, get("kube_version"));
  convertNodes(draft, inventory, variables, convertRanges(draft, get));
  convertNetwork(draft, get);
  convertNames(draft, get);
  convertApi(draft, get);
  convertAddresses(draft, get);
  convertComponents(draft, get);
  convertIngress(draft, get);
  convertFeatures(draft, get);
  convertProxy(draft, get);
  variables.listUnused();
}

function convertNames(draft: Draft, get: Lookup): void {
  const name = get("cluster_name").text() ?? DEFAULTS.cluster_name;
  const domain = get("dns_domain").text() ?? name;
  // `cluster_name` is also the default DNS domain, so it often contains dots.
  draft.assume({ name, "dns.domain": domain === DEFAULTS.cluster_name ? undefined : domain });
  convertUpstreams(draft, get("upstream_dns_servers"));
  draft.carryAll("number", { "dns.replicas": get("dns_min_replicas") });
  const mode = get("dns_mode");
  if (mode.text() !== "coredns") mode.skip("Hawser always runs one CoreDNS");
}

function convertApi(draft: Draft, get: Lookup): void {
  convertSans(draft, get("supplementary_addresses_in_ssl_keys"));
  const port = get("kube_apiserver_port");
  if (port.number() !== PORTS.api) port.skip(`the API servers always listen on ${PORTS.api}`);
  const [balancer, domain] = [get("loadbalancer_apiserver"), get("apiserver_loadbalancer_domain_name")];
  const address = balancer.get("address").text();
  convertSans(draft, domain);
  if (!address) return;
  convertSans(draft, balancer.get("address"));
  const externalPort = balancer.get("port").number() ?? PORTS.api;
  // Kubespray writes the name into each /etc/hosts, and Hawser does not, so only the address is sure to work.
  if (!hasApiVirtualIp(get)) convertEndpoint(draft, balancer, address, externalPort);
}

function convertComponents(draft: Draft, get: Lookup): void {
  const runtime = get("container_manager");
  if (runtime.text() !== "containerd") runtime.skip("Hawser runs containerd");
  // Hawser always encrypts Secrets, and false is the sample's value.
  get("kube_encrypt_secret_data").accept();
  convertCloudProvider(draft, get("cloud_provider"));
  convertFlags(draft, "scheduler", get("kube_kubeadm_scheduler_extra_args"));
  convertFlags(draft, "controllerManager", get("kube_kubeadm_controller_extra_args"));
  convertFlags(draft, "apiServer", get("kube_kubeadm_apiserver_extra_args"));
  draft.carryAll("number", { "upgrade.drain.gracePeriodSeconds": get("drain_grace_period") });
}

function convertIngress(draft: Draft, get: Lookup): void {
  draft.assume({ "ingress.controller": "none" });
  if (!get("ingress_nginx_enabled").flag()) return;
  replaceNginx(draft);
  draft.assume({ "ingress.mode": get("ingress_nginx_host_network").flag() ? "hostNetwork" : "hostPort" });
  draft.carryAll("number", {
    "ingress.httpPort": get("ingress_nginx_insecure_port"),
    "ingress.httpsPort": get("ingress_nginx_secure_port"),
  });
  draft.carryAll("text", { "ingress.serviceType": get("ingress_nginx_service_type") });
  const selector = get("ingress_nginx_nodeselector");
  draft.carry("ingress.nodeSelector", selector, selector.pairs());
}

function convertProxy(draft: Draft, get: Lookup): void {
  const [httpsProxy, httpProxy] = [get("https_proxy"), get("http_proxy")];
  for (const setting of [httpProxy, httpsProxy]) {
    if (String(setting.tree.value).includes("@")) setting.skip("the URL contains a password; see artifacts.proxy");
    else draft.carryAll("text", { "artifacts.proxy.url": setting });
  }
  if (draft.value("artifacts.proxy.url")) {
    draft.append("artifacts.proxy.noProxy", ...get("no_proxy").texts(), ...get("additional_no_proxy").texts());
  }
}
