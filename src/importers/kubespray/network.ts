import { countSubnets, getAddressAt, getNetworkCidr, isCidr } from "../../util/address.ts";
import {
  convertBackend,
  convertCalicoDetection,
  convertPlugin,
  convertProxyRemoval,
  convertVxlan,
  parseRanges,
} from "../common.ts";
import type { Draft } from "../draft.ts";
import { DEFAULTS } from "./known.ts";
import type { Lookup } from "./variables.ts";

type Family = "ip" | "ip6";
const DNS_OFFSET = 3;

/** Returns the host variables that hold a node's addresses, in the order of the pod ranges. */
export function convertRanges(draft: Draft, get: Lookup): Family[] {
  const hasIpv6 = get("ipv6_stack").flag() ?? get("enable_dual_stack_networks").flag();
  const families: Family[] = [
    ...(get("ipv4_stack").flag() === false ? [] : ["ip" as const]),
    ...(hasIpv6 ? ["ip6" as const] : []),
  ];
  const getRanges = (base: "kube_pods_subnet" | "kube_service_addresses"): string[] =>
    families.flatMap((family) => {
      const name = family === "ip" ? base : (`${base}_ipv6` as const);
      const configured = parseRanges(get(name));
      return configured.length > 0 ? configured : getNetworkCidr(DEFAULTS[name]);
    });
  const services = getRanges("kube_service_addresses");
  draft.assume({ "network.podCidrs": getRanges("kube_pods_subnet"), "network.serviceCidrs": services });
  if (families.includes("ip")) draft.nodePrefix[4] = get("kube_network_node_prefix").number();
  if (hasIpv6)
    draft.nodePrefix[6] = get("kube_network_node_prefix_ipv6").number() ?? DEFAULTS.kube_network_node_prefix_ipv6;
  get("kube_apiserver_ip").accept();

  // The sample inventory computes the address with filters; any other expression is reported.
  const [range = ""] = services;
  const dns = get("skydns_server");
  const offset = Number(/^\{\{ ?kube_service_\w+.*ipaddr\((\d{1,3})\)/.exec(String(dns.tree.value))?.[1] ?? Number.NaN);
  if (Number.isNaN(offset)) draft.carryAll("text", { "dns.address": dns });
  else dns.accept();
  const dnsOffset = offset || DNS_OFFSET;
  if (isCidr(range) && countSubnets(range, range.includes(":") ? 128 : 32) > dnsOffset) {
    draft.assume({ "dns.address": getAddressAt(range, dnsOffset) });
  }
  return families;
}

export function convertNetwork(draft: Draft, get: Lookup): void {
  const setting = get("kube_network_plugin");
  const name = setting.text() ?? DEFAULTS.kube_network_plugin;
  const plugin = convertPlugin(draft, setting, /^(cni|custom_cni|cloud)$/.test(name) ? "none" : name);
  if (plugin === "calico") convertCalico(draft, get);
  if (plugin === "cilium") convertCilium(draft, get);
  if (plugin === "flannel" || plugin === "canal") {
    convertBackend(draft, get("flannel_backend_type"));
    convertVxlan(draft, { port: get("flannel_vxlan_port"), vni: get("flannel_vxlan_vni") });
    const pattern = get("flannel_interface_regexp");
    if (/^[\^(]*\d+\\*\./.test(pattern.text() ?? "")) {
      pattern.skip("the pattern matches addresses; Hawser uses the interface that has each node's internalAddress");
    }
    draft.carryAll("text", {
      "network.interface": get("flannel_interface", "canal_iface"),
      "network.interfaceRegex": pattern,
    });
  }
  draft.assume({ "network.kubeProxy": DEFAULTS.kube_proxy_mode });
  draft.carryAll("text", {
    "network.kubeProxy": get("kube_proxy_mode"),
    "network.nodePortRange": get("kube_apiserver_node_port_range"),
  });
  const [strictArp, remove] = [get("kube_proxy_strict_arp"), get("kube_proxy_remove")];
  if (strictArp.flag()) draft.carry("overrides.kubeProxy.ipvs.strictARP", strictArp, true);
  if (remove.flag()) convertProxyRemoval(draft, remove);
}

function convertCalico(draft: Draft, get: Lookup): void {
  const [ipip, vxlan, wireguard] = [get("calico_ipip_mode"), get("calico_vxlan_mode"), get("calico_wireguard_enabled")];
  const daemon = get("calico_network_backend");
  // With bird and no mode set, the inventory is from the releases whose default was IP-in-IP.
  const isBird = daemon.text() === "bird";
  const ipipMode = (ipip.text() ?? (isBird && !vxlan.isSet ? "Always" : "Never")).toLowerCase();
  const vxlanMode = (vxlan.text() ?? (isBird || ipipMode !== "never" ? "Never" : "Always")).toLowerCase();
  const tunnel = vxlanMode !== "never" ? "vxlan" : ipipMode !== "never" ? "ipip" : "bgp";
  const backend = wireguard.flag() ? "wireguard" : tunnel;
  draft.assume({ "network.backend": backend });
  if (backend !== "wireguard" && [ipipMode, vxlanMode].includes("crosssubnet"))
    draft.assume({ "network.calico.crossSubnet": true });
  convertVxlan(draft, { port: get("calico_vxlan_port"), vni: get("calico_vxlan_vni") });
  if (backend === "ipip" || backend === "bgp")
    draft.carryAll("number", { "network.calico.asNumber": get("global_as_num") });
  draft.carryAll("number", {
    "network.mtu": get("calico_veth_mtu", "calico_mtu"),
    "network.calico.blockSize": get("calico_pool_blocksize"),
    "network.calico.blockSizeV6": get("calico_pool_blocksize_ipv6"),
  });
  draft.carryAll("flag", { "network.masquerade": get("nat_outgoing") });
  convertCalicoDetection(draft, get("calico_ip_auto_method"));
}

function convertCilium(draft: Draft, get: Lookup): void {
  const [tunnel, encrypted, type] = [
    get("cilium_tunnel_mode"),
    get("cilium_encryption_enabled"),
    get("cilium_encryption_type"),
  ];
  const encryption = type.text() ?? "ipsec";
  if (encrypted.flag() && encryption === "wireguard") {
    draft.assume({ "network.backend": "wireguard" });
    if (tunnel.text() !== "vxlan") tunnel.skip("with WireGuard, Hawser runs Cilium over VXLAN");
  } else {
    convertBackend(draft, tunnel, tunnel.text() === "disabled" ? "native" : tunnel.text());
    if (encrypted.flag())
      encrypted.skip("Hawser has no IPsec, so pod traffic is unencrypted unless network.backend is wireguard", "high");
  }
  const mtu = get("cilium_mtu");
  draft.carry("network.mtu", mtu, mtu.number() || undefined);
  const replacement = get("cilium_kube_proxy_replacement");
  if (/^(true|yes|strict)$/i.test(replacement.text() ?? "")) convertProxyRemoval(draft, replacement);
  draft.carryAll("flag", { "network.cilium.values.hubble.enabled": get("cilium_enable_hubble") });
}
