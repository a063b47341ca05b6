/** Conversions, shared by several importers, of settings that need more than a rename. */
import { uniq } from "es-toolkit";
import { compareVersions } from "../catalog/version.ts";
import { OLDEST_MINOR } from "../spec/fields/kubernetes.ts";
import { getBackendOptions, listBackends, type PluginName } from "../spec/plugins/index.ts";
import { quoteValue } from "../spec/problem.ts";
import { cidrContains, getNetworkCidr, isAddress, isCidr, joinHostPort, splitHostPort } from "../util/address.ts";
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

export const RANCHER_DEFAULTS = {
  "network.podCidrs": ["10.42.0.0/16"],
  "network.serviceCidrs": ["10.43.0.0/16"],
  "network.kubeProxy": "iptables",
};

/** RKE2 runs plain flannel with the values that Windows needs. */
export const RKE2_FLANNEL = { "network.port": 4789, "network.vni": 4096 };

/** Returns the release in `setting` without the distribution suffix, even if it is older than `OLDEST_MINOR`. */
export function convertVersion(draft: Draft, setting: Setting): string | undefined {
  const text = setting.text();
  if (text === undefined) return undefined;
  const [, release] = /^v?(1\.\d{1,3}(?:\.\d{1,3})?)(?:[-+].*)?$/i.exec(text) ?? [];
  const hint = `the cluster gets the default release unless you set kubernetes.version`;
  if (release && compareVersions(release, OLDEST_MINOR) < 0) {
    setting.skip(`${quoteValue(text)} is unsupported, as Hawser starts at Kubernetes ${OLDEST_MINOR}; ${hint}`, "high");
  } else if (release) draft.carry("kubernetes.version", setting, release);
  else setting.skip(`${quoteValue(text)} does not name a release; ${hint}`, "high");
  return release;
}

/** Other tools ignore host bits, as in 10.42.0.1/16. */
export function withoutHostBits(text: string): string {
  return isCidr(text) ? getNetworkCidr(text) : text;
}

export function parseRanges(setting: Setting): string[] {
  return setting.texts().map(withoutHostBits);
}

export function convertRanges(draft: Draft, field: string, setting: Setting): void {
  draft.carry(field, setting, parseRanges(setting));
}

/** Drops a `dns.address` outside the Service CIDR, such as a node-local cache's or a default for another CIDR. */
export function dropOutOfRangeDnsAddress(draft: Draft): void {
  const [range = ""] = draft.list("network.serviceCidrs");
  const { value, from } = draft.fields.get("dns.address") ?? {};
  if (!isCidr(range) || !isAddress(String(value)) || cidrContains(range, String(value))) return;
  from?.skip(`${value} is outside the Service range ${range}, so DNS gets the tenth address of that range`);
  draft.fields.delete("dns.address");
}

/** CoreDNS takes an address with a port, and cluster.yaml only the address. */
export function convertUpstreams(draft: Draft, setting: Setting): void {
  const addresses = setting.texts().flatMap((text) => {
    const { host, port = "53" } = splitHostPort(text);
    if (isAddress(host) && port === "53") return host;
    setting.note(`${quoteValue(text)} is omitted: dns.upstreams takes the addresses of plain resolvers on port 53`);
    return [];
  });
  draft.carry("dns.upstreams", setting, addresses);
}

export function convertSans(draft: Draft, setting: Setting, names = setting.texts()): void {
  draft.assume({ "kubernetes.sans": uniq([...draft.list("kubernetes.sans"), ...names]) });
}

export function convertEndpoint(draft: Draft, setting: Setting, host: string, port: number): void {
  draft.carry("kubernetes.endpoint", setting, joinHostPort(host, port));
  setting.note("this load balancer must forward to the new control planes, and to none of the old", "high");
}

const SHARED_PLUGINS: PluginName[] = ["flannel", "canal", "calico", "cilium", "aci", "none"];

/** Falls back to `mesh` if the plugin `name` is unsupported. */
export function convertPlugin(draft: Draft, setting: Setting, name: string): PluginName {
  const plugin = SHARED_PLUGINS.find((known) => known === name.toLowerCase()) ?? "mesh";
  if (plugin === "mesh") {
    const hint = "to install it yourself, set network.plugin to none and list it under addons";
    setting.skip(`Hawser has no plugin ${quoteValue(name)}, so the built-in mesh replaces it; ${hint}`, "high");
  }
  if (plugin === "none")
    draft.note("No network plugin is installed: choose one in network.plugin, or add yours to addons.", "high");
  if (plugin === "flannel" && draft.value("profile") !== "cis") {
    draft.assume({ "network.flannel.networkPolicy": false });
    draft.note(
      "As before, flannel enforces no NetworkPolicy. Remove network.flannel.networkPolicy to have it enforced.",
    );
  }
  draft.carry("network.plugin", setting, plugin);
  return plugin;
}

export function getDraftPlugin(draft: Draft): PluginName {
  return (draft.value("network.plugin") ?? "mesh") as PluginName;
}

export function convertBackend(draft: Draft, setting: Setting, name = setting.text()?.toLowerCase()): void {
  const backends = listBackends(getDraftPlugin(draft));
  const backend = backends.find((known) => known === name);
  if (backend) draft.carry("network.backend", setting, backend);
  else if (name)
    setting.skip(`Hawser runs ${getDraftPlugin(draft)} with ${backends.join(", ")}, not ${quoteValue(name)}`);
}

/** Call after `network.plugin` and `network.backend` are set. */
export function convertVxlan(draft: Draft, settings: { port: Setting; vni?: Setting }): void {
  const backend = draft.value("network.backend") ?? "vxlan";
  for (const [option, setting] of Object.entries(settings)) {
    if (backend === "vxlan" && option in getBackendOptions(getDraftPlugin(draft), backend)) {
      draft.carry(`network.${option}`, setting, setting.number());
    } else setting.skip(`the setting has no effect with the ${backend} backend`);
  }
}

/** Calico's `IP_AUTODETECTION_METHOD`. */
export function convertCalicoDetection(draft: Draft, detection: Setting): void {
  const [, pattern] = /^interface=(.+)$/.exec(detection.text() ?? "") ?? [];
  if (!pattern) detection.skip("Calico uses each node's internalAddress");
  else if (/^\w[\w-]*$/.test(pattern)) draft.carry("network.interface", detection, pattern);
  else draft.carry("network.interfaceRegex", detection, pattern.replaceAll(",", "|"));
}

export function convertProxyRemoval(draft: Draft, setting: Setting): void {
  const plugin = getDraftPlugin(draft);
  if (plugin !== "cilium" && plugin !== "none") {
    setting.skip(`${plugin} needs kube-proxy; only cilium, or a plugin of your own, can replace it`);
    return;
  }
  if (plugin === "none")
    setting.note("kube-proxy is not installed, so the plugin that you add must replace it", "high");
  draft.carry(`network.${plugin}.${plugin === "none" ? "replacesKubeProxy" : "kubeProxyReplacement"}`, setting, true);
}

export function convertCloudProvider(draft: Draft, setting: Setting, name = setting.text()): void {
  if (name === "external") {
    draft.carry("kubernetes.cloudProvider", setting, name);
    setting.note("nodes stay tainted until a cloud controller manager runs: add yours to addons", "high");
  } else if (name && name.toLowerCase() !== "none") {
    const hint = "set kubernetes.cloudProvider to external and add its controller manager to addons";
    setting.skip(`Kubernetes no longer has the cloud provider ${quoteValue(name)} built in; ${hint}`, "high");
  }
}

export function replaceNginx(draft: Draft): void {
  draft.assume({ "ingress.controller": "traefik", "ingress.nginxClass": true });
  draft.note(
    "ingress-nginx is retired, so Traefik serves the class nginx. Check the annotations of your Ingresses.",
    "high",
  );
}
