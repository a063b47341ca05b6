import { convertRanges, convertUpstreams } from "../common.ts";
import { convertZone } from "../dns.ts";
import type { Draft } from "../draft.ts";
import type { ComponentName } from "../flag-rules.ts";
import { convertFlags } from "../flags.ts";
import type { Setting } from "../setting.ts";

/** Where two flags set one field the later wins, so the authoritative component comes last. */
const COMPONENTS: Record<string, ComponentName> = {
  etcd: "etcd",
  scheduler: "scheduler",
  kubeproxy: "kubeProxy",
  kubelet: "kubelet",
  "kube-controller": "controllerManager",
  "kube-api": "apiServer",
};

export function convertServices(draft: Draft, services: Setting): void {
  const [api, controller, kubelet] = [
    services.get("kube-api"),
    services.get("kube-controller"),
    services.get("kubelet"),
  ];
  convertRanges(draft, "network.podCidrs", controller.get("cluster_cidr"));
  convertRanges(draft, "network.serviceCidrs", controller.get("service_cluster_ip_range"));
  convertRanges(draft, "network.serviceCidrs", api.get("service_cluster_ip_range"));
  draft.carryAll("text", {
    "network.nodePortRange": api.get("service_node_port_range"),
    "dns.address": kubelet.get("cluster_dns_server"),
    "dns.domain": kubelet.get("cluster_domain"),
  });
  draft.carryAll("flag", { "overrides.kubelet.failSwapOn": kubelet.get("fail_swap_on") });
  for (const [service, component] of Object.entries(COMPONENTS))
    convertFlags(draft, component, services.get(service, "extra_args"), services.get(service, "extra_args_array"));

  // RKE's default is a constant, whatever the Service range is.
  draft.assume({ "dns.address": "10.43.0.10" });
  // Hawser always encrypts Secrets.
  api.get("secrets_encryption_config", "enabled").accept();
  // Its kubelets always get a serving certificate from the cluster's CA.
  kubelet.get("generate_serving_certificate").accept();
  const security = api.get("pod_security_configuration");
  if ((security.text() ?? "privileged") !== "privileged")
    security.skip("`profile: cis` enforces restricted Pod Security, and more besides");
  convertBackup(draft, services.get("etcd"));
}

function convertBackup(draft: Draft, etcd: Setting): void {
  const config = etcd.get("backup_config");
  const isLegacyEnabled = etcd.get("snapshot").flag();
  if ((config.get("enabled").flag() ?? (config.isSet || isLegacyEnabled)) === false) {
    draft.assume({ "backup.everyHours": 0 });
    return;
  }
  const interval = config.isSet ? config.get("interval_hours") : etcd.get("creation");
  const hours = config.isSet ? interval.number() : parseHours(interval);
  if (hours && hours > 24) interval.skip("Hawser saves a snapshot at least once a day");
  else draft.carry("backup.everyHours", interval, hours);
  if (config.isSet) {
    draft.carryAll("number", { "backup.keep": config.get("retention") });
    for (const key of ["creation", "retention"]) etcd.get(key).skip("backup_config takes precedence");
  } else {
    const retentionHours = parseHours(etcd.get("retention"));
    draft.carry("backup.keep", etcd.get("retention"), retentionHours && Math.ceil(retentionHours / (hours ?? 12)));
    if (retentionHours) draft.assume({ "backup.everyHours": 12 });
  }
}

function parseHours(setting: Setting): number | undefined {
  const [, hours] = /^([1-9]\d{0,4})h(0m(0s)?)?$/.exec(setting.text() ?? "") ?? [];
  return hours ? Number(hours) : setting.skip("Hawser counts whole hours between snapshots");
}

export function convertDns(draft: Draft, dns: Setting): void {
  const provider = dns.get("provider");
  if ((provider.text() ?? "coredns") !== "coredns") provider.skip("Hawser always runs CoreDNS");
  convertUpstreams(draft, dns.get("upstreamnameservers"));
  for (const [zone, resolvers] of dns.get("stubdomains").entries())
    convertZone(draft, resolvers, zone, resolvers.texts());
}
