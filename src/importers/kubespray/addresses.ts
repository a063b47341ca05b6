/** kube-vip and MetalLB. */
import { omit } from "es-toolkit";
import { BGP_REASON, convertAddressPool, convertVirtualIp } from "../addresses.ts";
import type { Draft } from "../draft.ts";
import type { Setting } from "../setting.ts";
import type { Lookup } from "./variables.ts";

/** False if kube-vip is off, or serves only Services. */
export function hasApiVirtualIp(get: Lookup): boolean {
  if (!get("kube_vip_enabled").flag()) return false;
  return get("kube_vip_controlplane_enabled").flag() ?? !get("kube_vip_services_enabled").flag();
}

/** Call after the nodes are converted. */
export function convertAddresses(draft: Draft, get: Lookup): void {
  if (get("metallb_enabled").flag()) convertMetalLb(draft, get);
  if (!get("kube_vip_enabled").flag()) return;
  const services = get("kube_vip_services_enabled");
  if (services.flag() && !draft.value("loadBalancer.addresses"))
    services.skip("kube-vip's pool is not in the inventory; set loadBalancer.addresses", "high");
  get("kube_vip_arp_enabled").accept();
  if (!hasApiVirtualIp(get)) return;
  // Often a reference to loadbalancer_apiserver.address, which is the fallback.
  const [address, balancer] = [get("kube_vip_address"), get("loadbalancer_apiserver")];
  const setting = address.text() ? address : balancer.get("address");
  convertVirtualIp(draft, setting, setting.texts(), get("kube_vip_bgp_enabled").flag());
  balancer.accept();
}

function convertMetalLb(draft: Draft, get: Lookup): void {
  for (const variable of ["metallb_speaker_enabled", "metallb_namespace"]) get(variable).accept();
  const [config, legacyRanges] = [get("metallb_config"), get("metallb_ip_range")];
  const [layer2Pools, bgp] = [config.get("layer2").texts(), config.get("layer3")];
  for (const [name, pool] of config.get("address_pools").entries()) {
    if (bgp.isSet && !layer2Pools.includes(name)) pool.skip(BGP_REASON, "high");
    else convertAddressPool(draft, pool.get("ip_range"), pool.get("auto_assign"));
  }
  bgp.skip(BGP_REASON, "high");
  if (get("metallb_protocol").text() === "bgp") legacyRanges.skip(BGP_REASON, "high");
  else convertAddressPool(draft, legacyRanges, get("metallb_auto_assign"));
  if (draft.value("loadBalancer.addresses")) convertSpeakerSelector(draft, config.get("speaker", "nodeselector"));
  else get("metallb_enabled").skip("no layer 2 pool was found; set loadBalancer.addresses", "high");
}

function convertSpeakerSelector(draft: Draft, setting: Setting): void {
  const selector = omit(setting.pairs(), ["kubernetes.io/os"]);
  const hasMatch = draft.nodes.some(({ labels }) =>
    Object.entries(selector).every(([key, value]) => labels?.[key] === value),
  );
  if (hasMatch) draft.carry("loadBalancer.nodeSelector", setting, selector);
  else setting.skip("no node has these labels in the inventory, so any node may hold the addresses");
}
