import { partition } from "es-toolkit";
import type { PluginName } from "../../spec/index.ts";
import { quoteValue } from "../../spec/problem.ts";
import {
  convertCloudProvider,
  convertPlugin,
  convertProxyRemoval,
  convertRanges,
  convertSans,
  RANCHER_DEFAULTS,
  RKE2_FLANNEL,
  replaceNginx,
} from "../common.ts";
import type { Draft, DraftNode, Reasons } from "../draft.ts";
import type { ComponentName } from "../flag-rules.ts";
import { convertFlagEntries, convertFlags, parseFlags } from "../flags.ts";
import type { Setting } from "../setting.ts";
import { convertAdjacentFiles } from "./adjacent-files.ts";
import { type Config, readConfigs } from "./files.ts";
import { convertNodes, isServer } from "./nodes.ts";

const COMPONENTS: Record<string, ComponentName> = {
  "etcd-arg": "etcd",
  "kube-scheduler-arg": "scheduler",
  "kube-proxy-arg": "kubeProxy",
  "kube-controller-manager-arg": "controllerManager",
  "kube-apiserver-arg": "apiServer",
};

const REASONS: Reasons = [
  [/^server$/, "Hawser joins nodes itself; if this is a load balancer of your own, set kubernetes.endpoint"],
  [/^node-/, "the setting belongs to one host, and no node matches that host"],
  [/^etcd-s3/, "Hawser keeps snapshots on the control planes"],
];

export async function importRke2(paths: string[], draft: Draft): Promise<void> {
  const configs = await readConfigs(paths, draft);
  draft.assume({ name: "rke2", ...RANCHER_DEFAULTS });
  const nodes = convertNodes(draft, configs);
  // The first server takes precedence.
  const servers = configs.filter(isServer);
  const ordered = [...configs.filter((config) => !isServer(config)), ...servers.toReversed()];
  const listSettings = (key: string): Setting[] =>
    ordered.map((config) => config.get(key)).filter(({ isSet }) => isSet);
  if (servers.length === 0) draft.note("No file is a server's, so the ranges and the plugin are RKE2's defaults.");
  for (const config of ordered) convertSettings(draft, config);
  for (const config of ordered) convertKubelet(draft, config, nodes.get(config), configs.length);
  const disabled = new Set(listSettings("disable").flatMap((setting) => setting.texts()));
  const plugin = convertCni(draft, listSettings("cni"), disabled);
  for (const setting of listSettings("disable-kube-proxy")) if (setting.flag()) convertProxyRemoval(draft, setting);
  convertIngress(draft, listSettings("ingress-controller"), disabled);
  draft.assume({ "metricsServer.enabled": !disabled.has("rke2-metrics-server") });
  await convertAdjacentFiles(draft, paths, ordered);
  for (const setting of listSettings("disable").filter((item) => item.texts().includes("rke2-coredns")))
    setting.note("rke2-coredns is not carried over: Hawser always runs CoreDNS");
  if (plugin === "flannel") draft.assume(RKE2_FLANNEL);
  draft.listUnread(REASONS);
}

/** The flags of a single file apply to every node, except for the node's own provider ID. */
function convertKubelet(draft: Draft, config: Config, node: DraftNode | undefined, configCount: number): void {
  const setting = config.get("kubelet-arg");
  const [nodeFlags, clusterFlags] = partition(
    parseFlags(setting),
    ([name]) => configCount > 1 || name === "provider-id",
  );
  draft.withNodes(node ? [node] : [], () => convertFlagEntries(draft, "kubelet", nodeFlags));
  convertFlagEntries(draft, "kubelet", clusterFlags);
  if (configCount > 1 && !node && setting.isSet)
    setting.note("no node matches this file, so its flags apply to every node");
}

function convertSettings(draft: Draft, config: Config): void {
  convertRanges(draft, "network.podCidrs", config.get("cluster-cidr"));
  convertRanges(draft, "network.serviceCidrs", config.get("service-cidr"));
  convertSans(draft, config.get("tls-san"));
  convertCloudProvider(draft, config.get("cloud-provider-name"));
  draft.carryAll("text", {
    "network.nodePortRange": config.get("service-node-port-range"),
    "dns.domain": config.get("cluster-domain"),
    "artifacts.registry.host": config.get("system-default-registry"),
  });
  if (config.get("system-default-registry").isSet) {
    config
      .get("system-default-registry")
      .note("the registry must now serve Hawser's images under their upstream paths");
  }
  const dns = config.get("cluster-dns");
  draft.carry("dns.address", dns, dns.texts()[0]);
  if (dns.texts().length > 1) dns.note("only the first address is carried over");
  const mode = config.get("write-kubeconfig-mode");
  draft.carry("kubernetes.kubeconfigMode", mode, mode.text()?.replace(/^(?:0o?)?([67][0-7]{2})$/, "0$1"));
  const profile = config.get("profile");
  if (profile.text()?.toLowerCase().startsWith("cis")) draft.carry("profile", profile, "cis");
  else profile.skip("Hawser's only hardened profile is cis");
  // Hawser always encrypts Secrets.
  if (config.get("secrets-encryption").flag() === false)
    config.get("secrets-encryption").skip("Secrets are always encrypted");
  convertBackup(draft, config);
  for (const [key, component] of Object.entries(COMPONENTS)) convertFlags(draft, component, config.get(key));
}

function convertBackup(draft: Draft, config: Config): void {
  const [schedule, disableSnapshots] = [
    config.get("etcd-snapshot-schedule-cron"),
    config.get("etcd-disable-snapshots"),
  ];
  const [matched, hours] = /^0 (?:\*(?:\/(1?\d|2[0-4]))?|0) \* \* \*$/.exec(schedule.text() ?? "") ?? [];
  if (matched) draft.carry("backup.everyHours", schedule, Number(hours ?? (matched.startsWith("0 0") ? 24 : 1)));
  else schedule.skip("Hawser saves snapshots every few hours from midnight; see backup.everyHours");
  if (disableSnapshots.flag()) draft.carry("backup.everyHours", disableSnapshots, 0);
  draft.carryAll("number", { "backup.keep": config.get("etcd-snapshot-retention") });
  draft.carryAll("text", { "backup.folder": config.get("etcd-snapshot-dir") });
}

function convertCni(draft: Draft, settings: Setting[], disabled: Set<string>): PluginName {
  let plugin: PluginName = "canal";
  for (const setting of settings.length > 0 ? settings : [draft.open({ value: null }, {}, ["cni"])]) {
    const names = setting.texts().map((name) => name.toLowerCase());
    if (names.includes("multus")) setting.note("multus is not carried over; list its manifest under addons", "high");
    const [name = "canal", ...others] = names.filter((name) => name !== "multus");
    if (others.length > 0) setting.note(`a cluster has one plugin, so only ${quoteValue(name)} is carried over`);
    plugin = convertPlugin(draft, setting, disabled.has(`rke2-${name}`) ? "none" : name);
  }
  return plugin;
}

function convertIngress(draft: Draft, settings: Setting[], disabled: Set<string>): void {
  const chosen = settings.flatMap((setting) => setting.texts());
  const running = (chosen.length > 0 ? chosen : ["ingress-nginx"]).filter((name) => !disabled.has(`rke2-${name}`));
  if (running.includes("ingress-nginx")) replaceNginx(draft);
  else draft.assume({ "ingress.controller": running.includes("traefik") ? "traefik" : "none" });
}
