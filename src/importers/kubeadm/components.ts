/** KubeletConfiguration and KubeProxyConfiguration, which pass through to `overrides`. */
import { isOwnedSetting } from "../../spec/rules/overrides.ts";
import { isSecretName } from "../../util/secret-names.ts";
import type { Draft } from "../draft.ts";
import { findGateSkipReason } from "../flag-rules.ts";
import { SECRET } from "../secrets.ts";
import type { Setting } from "../setting.ts";
import { getStockChild, isStock, type StockValues } from "../stock.ts";

type Component = "kubelet" | "kubeProxy";

/** From `kubeadm config print init-defaults --component-configs`, and what kubeadm uploads to a cluster. */
const STOCK: Record<Component, StockValues> = {
  kubelet: {
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: "/etc/kubernetes/pki/ca.crt" },
    },
    authorization: { mode: "Webhook" },
    cgroupDriver: "systemd",
    containerRuntimeEndpoint: /containerd\.sock$/,
    healthzBindAddress: "127.0.0.1",
    healthzPort: 10248,
    logging: 0,
    port: 10250,
    resolvConf: ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"],
    rotateCertificates: true,
    staticPodPath: "/etc/kubernetes/manifests",
  },
  kubeProxy: {
    bindAddress: "0.0.0.0",
    bindAddressHardFail: false,
    clientConnection: { burst: 0, qps: 0, kubeconfig: "/var/lib/kube-proxy/kubeconfig.conf" },
    conntrack: { tcpBeLiberal: false },
    enableProfiling: false,
    iptables: { masqueradeAll: false },
    ipvs: { strictARP: false },
    logging: 0,
    nftables: { masqueradeAll: false },
    winkernel: false,
  },
};

export function convertKubeletConfiguration(draft: Draft, config: Setting): void {
  const resolvers = config.get("clusterDNS");
  draft.carry("dns.address", resolvers, resolvers.texts()[0]);
  if (resolvers.texts().length > 1) resolvers.note("only the first address is carried over");
  draft.carryAll("text", { "dns.domain": config.get("clusterDomain") });
  draft.carryAll("number", { "overrides.kubelet.maxPods": config.get("maxPods") });
  passThrough(draft, "kubelet", config, ["clusterDNS", "clusterDomain", "maxPods"]);
}

export function convertKubeProxyConfiguration(draft: Draft, config: Setting): void {
  draft.carryAll("text", { "network.kubeProxy": config.get("mode") });
  // kubeadm copies it from networking.podSubnet.
  config.get("clusterCIDR").accept();
  passThrough(draft, "kubeProxy", config, ["mode", "clusterCIDR"]);
}

function passThrough(draft: Draft, component: Component, config: Setting, convertedKeys: string[]): void {
  const readChoices = (setting: Setting, stock: StockValues[string] | undefined, path: string[]): unknown => {
    // In these files a duration of 0s means unset.
    if (isStock(setting.tree, stock) || setting.tree.value === "0s") return void setting.accept();
    const skipReason = findSkipReason(draft, path, setting);
    if (skipReason) return setting.skip(skipReason);
    if (!(setting.tree.value instanceof Map)) return setting.data();
    const entries = setting
      .entries()
      .filter(([key]) => setting !== config || !["apiVersion", "kind", ...convertedKeys].includes(key))
      .map(([key, child]) => [key, readChoices(child, getStockChild(stock, key), [...path, key])])
      .filter(([, value]) => value !== undefined);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  const choices = readChoices(config, STOCK[component], ["overrides", component]);
  if (choices)
    draft.assume({ [`overrides.${component}`]: { ...Object(draft.value(`overrides.${component}`)), ...choices } });
}

function findSkipReason(draft: Draft, path: string[], { tree: { value } }: Setting): string | undefined {
  const key = path.at(-1) ?? "";
  if (isSecretName(key) || key === "staticPodURLHeader") return SECRET;
  if (isOwnedSetting(path)) return "Hawser sets this, since the rest of the cluster has to agree with it";
  if (key === "cgroupDriver") return "Hawser's containerd uses systemd, and the two must agree";
  if (key === "featureGates") return findGateSkipReason(draft);
  const isPath = typeof value === "string" && /^(unix:\/\/)?\//.test(value) && !/cgroup/i.test(key);
  return isPath
    ? "the setting refers to a path on the old hosts; create it first, then set it under overrides"
    : undefined;
}
