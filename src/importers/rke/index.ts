import { join } from "node:path";
import { compareVersions } from "../../catalog/version.ts";
import { convertCloudProvider, convertSans, convertVersion, RANCHER_DEFAULTS, replaceNginx } from "../common.ts";
import type { Draft, Reasons } from "../draft.ts";
import type { Setting } from "../setting.ts";
import { createWrongKindError, isDirectory, parseMapping, readSource, requireSinglePath } from "../source.ts";
import { acceptStock, type StockValues } from "../stock.ts";
import { convertAddons, convertRegistries } from "./addons.ts";
import { convertNetwork } from "./network.ts";
import { convertNodes } from "./nodes.ts";
import { convertDns, convertServices } from "./services.ts";

const REASONS: Reasons = [
  [
    /^system_images|\.image$|infra_container_image$/,
    "Hawser runs upstream's images; to replace one, see artifacts.images",
  ],
  [/docker|\.extra_binds$/, "Hawser runs Kubernetes on containerd, not in Docker containers"],
  [/^monitoring/, "Hawser's metrics-server has no such setting"],
  [
    /audit_log|event_rate_limit|admission_configuration|always_pull_images/,
    "cluster.yaml has no equivalent field; set the API server's flags under overrides",
  ],
  [/ssh_cert/, "OpenSSH uses the certificate beside the key, or CertificateFile in ~/.ssh/config"],
  [/update_strategy/, "Hawser chooses how this component is rolled out"],
  [/^ingress\.(options|extra_)/, "the setting is specific to nginx; Traefik's flags go in ingress.extraArgs"],
  [/^network\.(options|\w+_provider)/, "Hawser has no such option for this plugin"],
  [/^services\.etcd\.(external_urls|ca_cert|cert|key|path)$/, "Hawser runs etcd on the control planes"],
  [
    /^(restore|rotate_|addon_job_timeout|(win_)?prefix_path|cloud_provider|authentication|authorization|upgrade_strategy|bastion_host|services|network|ingress|dns)|[.[]/,
    "Hawser has no such setting",
  ],
  [/./, "this top-level key is unknown to RKE as well, which ignores it; check its indentation"],
];

const ROLLING_UPDATE = { strategy: "RollingUpdate" };

/** From `rke config`, and from the cluster files that Rancher exports. */
const STOCK: StockValues = {
  addon_job_timeout: [30, 45],
  ignore_docker_version: true,
  enable_cri_dockerd: true,
  prefix_path: "/",
  system_images: /^(rancher|weaveworks|noiro)\//,
  monitoring: { replicas: 1, update_strategy: ROLLING_UPDATE },
  dns: { update_strategy: ROLLING_UPDATE },
  ingress: { update_strategy: ROLLING_UPDATE },
};

export async function importRke(paths: string[], draft: Draft): Promise<void> {
  const path = requireSinglePath(paths, "rke");
  const source = await readSource(isDirectory(path) ? join(path, "cluster.yml") : path);
  const root = draft.open(parseMapping(source, "rke", draft), { file: source.file, zeroIsUnset: true });
  const nodes = root.get("nodes").items();
  if (!nodes.some((node) => node.get("role").isSet))
    throw createWrongKindError(source, "rke", "no node with a role was found");

  draft.assume({ name: "local", ...RANCHER_DEFAULTS, "overrides.kubelet.failSwapOn": false });
  draft.carryAll("text", { name: root.get("cluster_name") });
  const release = convertVersion(draft, root.get("kubernetes_version"));
  convertNodes(draft, root);
  convertServices(draft, root.get("services"));
  convertNetwork(draft, root.get("network"));
  convertDns(draft, root.get("dns"));
  convertIngress(draft, root.get("ingress"), release);
  convertUpgrade(draft, root.get("upgrade_strategy"));
  convertAccess(draft, root);
  convertRegistries(draft, root.get("private_registries"));
  convertAddons(draft, root);
  const monitoring = root.get("monitoring");
  const hasMetricsServer = monitoring.get("provider").text()?.toLowerCase() !== "none";
  draft.assume({ "metricsServer.enabled": hasMetricsServer });
  if (!hasMetricsServer) monitoring.accept();
  acceptStock(root, STOCK);
  draft.listUnread(REASONS);
}

function convertIngress(draft: Draft, ingress: Setting, release: string | undefined): void {
  if (ingress.get("provider").text()?.toLowerCase() === "none") {
    draft.assume({ "ingress.controller": "none" });
    for (const setting of ingress.unread()) setting.skip("there is no ingress controller");
    return;
  }
  replaceNginx(draft);
  const defaultMode = release && compareVersions(release, "1.21") < 0 ? "hostNetwork" : "hostPort";
  const mode = ingress.get("network_mode").text() ?? defaultMode;
  draft.assume({ "ingress.mode": mode === "none" ? "overlay" : mode });
  const ports = { "ingress.httpPort": ingress.get("http_port"), "ingress.httpsPort": ingress.get("https_port") };
  if (mode.toLowerCase() === "hostport") draft.carryAll("number", ports);
  else for (const port of Object.values(ports)) port.skip("RKE ignores it unless network_mode is hostPort");
  draft.carryAll("flag", { "ingress.defaultClass": ingress.get("default_ingress_class") });

  const selector = ingress.get("node_selector");
  const selectorEntries = Object.entries(selector.pairs());
  draft.carry("ingress.nodeSelector", selector, Object.fromEntries(selectorEntries));
  if (!draft.nodes.some(({ labels }) => selectorEntries.every(([key, value]) => labels?.[key] === value))) {
    selector.note("no node in this file has these labels, so the ingress controller may be unschedulable");
  }
}

function convertUpgrade(draft: Draft, strategy: Setting): void {
  draft.carryAll("amount", {
    "upgrade.maxUnavailableWorkers": strategy.get("max_unavailable_worker"),
    "upgrade.maxUnavailableControlPlanes": strategy.get("max_unavailable_controlplane"),
  });
  const [drain, input] = [strategy.get("drain"), strategy.get("node_drain_input")];
  if (drain.flag() === false) drain.skip("Hawser drains a node before it upgrades its kubelet");
  const daemonSets = input.get("ignore_daemonsets");
  if (daemonSets.flag() === false) daemonSets.skip("a drain always leaves the pods of DaemonSets");
  draft.carryAll("flag", {
    "upgrade.drain.evictUnmanaged": input.get("force"),
    "upgrade.drain.deleteEmptyDirData": input.get("delete_local_data"),
  });
  draft.carryAll("number", { "upgrade.drain.timeoutSeconds": input.get("timeout") });
  // A negative period keeps each pod's own, as Hawser does by default.
  const gracePeriod = input.get("grace_period");
  if ((gracePeriod.number() ?? -1) >= 0) draft.carryAll("number", { "upgrade.drain.gracePeriodSeconds": gracePeriod });
}

function convertAccess(draft: Draft, root: Setting): void {
  convertSans(draft, root.get("authentication", "sans"));
  const [strategy, mode] = [root.get("authentication", "strategy"), root.get("authorization", "mode")];
  if ((strategy.text() ?? "x509") !== "x509")
    strategy.skip("only x509 is set up; a webhook's flags go under overrides");
  if ((mode.text() ?? "rbac") !== "rbac") mode.skip("RBAC is always on");
  convertCloudProvider(draft, root.get("cloud_provider", "name"));
}
