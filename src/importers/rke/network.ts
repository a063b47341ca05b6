import { convertBackend, convertPlugin, convertVxlan } from "../common.ts";
import type { Draft } from "../draft.ts";
import { findFirstSet, type Setting } from "../setting.ts";
import { convertAci } from "./aci.ts";

export function convertNetwork(draft: Draft, network: Setting): void {
  const plugin = convertPlugin(draft, network.get("plugin"), network.get("plugin").text() ?? "canal");
  // Opened, so that options which stay unread are listed one by one.
  network.get("options").entries();
  draft.carryAll("number", { "network.mtu": network.get("mtu") });
  if (plugin === "flannel" || plugin === "canal") convertFlannel(draft, network, plugin);
  if (plugin === "aci") convertAci(draft, network);
  if (plugin === "calico") {
    const hasIpv6 = draft.list("network.podCidrs").some((range) => range.includes(":"));
    draft.assume({ "network.backend": hasIpv6 ? "vxlan" : "ipip" });
    if (hasIpv6) draft.note("RKE runs Calico over IP-in-IP, which cannot carry IPv6, so the backend is vxlan.");
  }
  if (plugin === "flannel" || plugin === "canal" || plugin === "calico") {
    const strategy = network.get("update_strategy");
    if (strategy.get("strategy").text() === "OnDelete") strategy.skip("Hawser always rolls the plugin's pods");
    else {
      const budget = strategy.get("rollingUpdate", "maxUnavailable");
      draft.carryAll("amount", { [`network.${plugin}.maxUnavailable`]: budget });
    }
  }
}

function convertFlannel(draft: Draft, network: Setting, plugin: "flannel" | "canal"): void {
  const options = network.get("options");
  const getBackendSetting = (key: string): Setting =>
    options.get(`${plugin === "canal" ? "canal_" : ""}flannel_backend_${key}`);
  const iface = findFirstSet(options.get(`${plugin}_iface`), network.get(`${plugin}_network_provider`, "iface"));
  draft.carryAll("text", { "network.interface": iface });
  convertBackend(draft, getBackendSetting("type"));
  convertVxlan(draft, { port: getBackendSetting("port"), vni: getBackendSetting("vni") });
  if (plugin === "flannel") return;
  for (const [option, effectiveValue] of Object.entries({ port: 8472, vni: 1 })) {
    if ((draft.value(`network.${option}`) ?? effectiveValue) === effectiveValue) continue;
    getBackendSetting(option).note(
      `carried over, but RKE has ignored it since Kubernetes 1.13: the old cluster uses ${effectiveValue}`,
    );
  }
}
