import { convertCalicoDetection, convertPlugin, convertProxyRemoval, convertVxlan, parseRanges } from "../common.ts";
import type { Draft } from "../draft.ts";
import { convertFlags } from "../flags.ts";
import type { Setting } from "../setting.ts";
import { acceptStock, isStock, type StockValues } from "../stock.ts";

const UNSET = ["0s", 0, false];
const STOCK: StockValues = {
  calico: { flexVolumeDriverPath: /^\/usr\/libexec\/k0s\//, withWindowsNodes: false },
  kubeProxy: {
    healthzBindAddress: "0.0.0.0:10256",
    metricsBindAddress: "0.0.0.0:10249",
    iptables: UNSET,
    ipvs: UNSET,
    nftables: UNSET,
  },
  kuberouter: { autoMTU: true, hairpin: "Enabled", ipMasq: false, metricsPort: 8080, mtu: 0 },
};

export function convertNetwork(draft: Draft, network: Setting): void {
  convertRanges(draft, network);
  draft.carryAll("text", { "dns.domain": network.get("clusterDomain") });
  const provider = network.get("provider");
  const name = provider.text() ?? "kuberouter";
  if (!provider.isSet) draft.note("k0s runs kube-router by default, and the built-in mesh replaces it.", "high");
  const plugin = convertPlugin(draft, provider, name === "custom" ? "none" : name);
  if (plugin === "calico") convertCalico(draft, network.get("calico"));
  else network.get("calico").accept();
  if (name !== "kuberouter") network.get("kuberouter").accept();

  const proxy = network.get("kubeProxy");
  draft.assume({ "network.kubeProxy": "iptables" });
  draft.carryAll("text", { "network.kubeProxy": proxy.get("mode") });
  if (proxy.get("disabled").flag()) convertProxyRemoval(draft, proxy.get("disabled"));
  for (const key of ["iptables", "ipvs", "nftables"]) {
    const entries = proxy.get(key).entries();
    for (const [option, setting] of entries.filter(([, { tree }]) => !isStock(tree, UNSET)))
      draft.carry(`overrides.kubeProxy.${key}.${option}`, setting, setting.data());
    for (const [, setting] of entries) setting.accept();
  }
  convertFlags(draft, "kubeProxy", proxy.get("extraArgs"), proxy.get("rawArgs"));
  // Every Hawser node balances over the control planes.
  network.get("nodeLocalLoadBalancing").accept();
  acceptStock(network, STOCK);
}

function convertRanges(draft: Draft, network: Setting): void {
  const dualStack = network.get("dualStack");
  const isDualStack = dualStack.get("enabled").flag();
  if (!isDualStack) dualStack.accept();
  const isIpv6First = network.get("primaryAddressFamily").text() === "IPv6";
  const fields = [
    ["network.podCidrs", "podCIDR", "10.244.0.0/16"],
    ["network.serviceCidrs", "serviceCIDR", "10.96.0.0/12"],
  ] as const;
  for (const [field, key, defaultRange] of fields) {
    const setting = network.get(key);
    const ranges = [
      parseRanges(setting)[0] ?? defaultRange,
      ...(isDualStack ? parseRanges(dualStack.get(`IPv6${key}`)) : []),
    ];
    const orderedRanges = isIpv6First ? ranges.toReversed() : ranges;
    if (setting.isSet || isDualStack) draft.carry(field, setting, orderedRanges);
    else draft.assume({ [field]: orderedRanges });
  }
}

function convertCalico(draft: Draft, calico: Setting): void {
  const mode = calico.get("mode").text()?.toLowerCase() ?? "vxlan";
  const overlay = calico.get("overlay").text()?.toLowerCase() ?? "always";
  const tunnel = overlay === "never" ? "bgp" : mode === "vxlan" ? "vxlan" : "ipip";
  const backend = calico.get("wireguard").flag() ? "wireguard" : tunnel;
  draft.assume({ "network.backend": backend });
  if (overlay === "crosssubnet" && backend !== "wireguard") draft.assume({ "network.calico.crossSubnet": true });
  if (backend === "vxlan") convertVxlan(draft, { port: calico.get("vxlanPort"), vni: calico.get("vxlanVNI") });
  else acceptStock(calico, { vxlanPort: 4789, vxlanVNI: 4096 });
  // 1450 is k0s's default, which `auto` matches on a link of 1500 bytes.
  const mtu = calico.get("mtu");
  draft.carry("network.mtu", mtu, isStock(mtu.tree, [0, 1450]) ? void mtu.accept() : mtu.number());
  convertCalicoDetection(draft, calico.get("ipAutodetectionMethod"));
}
