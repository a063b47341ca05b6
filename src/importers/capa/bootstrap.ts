/** The control plane's and the workers' bootstrap settings, for kubeadm, k0s and RKE2. */
import { partition } from "es-toolkit";
import type { Role } from "../../spec/index.ts";
import {
  convertCloudProvider,
  convertPlugin,
  convertSans,
  RANCHER_DEFAULTS,
  RKE2_FLANNEL,
  replaceNginx,
} from "../common.ts";
import type { Draft } from "../draft.ts";
import { convertFlags, parseFlags } from "../flags.ts";
import { convertK0sConfig } from "../k0sctl/config.ts";
import { convertClusterConfiguration, convertSkippedPhases } from "../kubeadm/cluster-configuration.ts";
import { convertRke2Mirrors } from "../registries.ts";
import type { Setting } from "../setting.ts";

/** Without separate workers among `draft.nodes`, the flags apply to every node. */
export function convertKubelets(draft: Draft, config: Setting, role: Role): void {
  const [controlPlanes, workers] = partition(draft.nodes, ({ roles }) => roles.includes("control-plane"));
  draft.withNodes(role === "worker" || workers.length === 0 ? workers : controlPlanes, () => {
    for (const phase of ["joinConfiguration", "initConfiguration"]) {
      convertFlags(draft, "kubelet", config.get(phase, "nodeRegistration", "kubeletExtraArgs"));
    }
    convertFlags(draft, "kubelet", config.get("agentConfig", "kubelet", "extraArgs"));
  });
}

export function convertKubeadm(draft: Draft, config: Setting): void {
  convertKubelets(draft, config, "control-plane");
  convertClusterConfiguration(draft, config.get("clusterConfiguration"));
  convertSkippedPhases(draft, config.get("initConfiguration", "skipPhases"));
}

export function convertK0s(draft: Draft, controlPlane: Setting): void {
  const [bootstrap, hostedConfig] = [controlPlane.get("k0sConfigSpec"), controlPlane.get("k0sConfig")];
  const config = hostedConfig.isSet ? hostedConfig : bootstrap.get("k0s");
  for (const key of ["apiVersion", "kind", "metadata"]) config.get(key).accept();
  const disabledComponents = parseFlags(bootstrap.get("args")).flatMap(([name, flag]) =>
    name === "disable-components" ? flag.texts() : (flag.skip("the flag is specific to k0s") ?? []),
  );
  convertK0sConfig(draft, config.get("spec"), disabledComponents);
}

export function convertRke2(draft: Draft, controlPlane: Setting): void {
  const server = controlPlane.get("serverConfig");
  draft.assume(RANCHER_DEFAULTS);
  const profile = controlPlane.get("agentConfig", "cisProfile");
  if (profile.text()) draft.carry("profile", profile, "cis");
  const plugin = convertPlugin(draft, server.get("cni"), server.get("cni").text() ?? "canal");
  if (plugin === "flannel") draft.assume(RKE2_FLANNEL);
  convertKubelets(draft, controlPlane, "control-plane");
  convertFlags(draft, "scheduler", server.get("kubeScheduler", "extraArgs"));
  convertFlags(draft, "controllerManager", server.get("kubeControllerManager", "extraArgs"));
  convertFlags(draft, "apiServer", server.get("kubeAPIServer", "extraArgs"));
  convertSans(draft, server.get("tlsSan"));
  convertCloudProvider(draft, server.get("cloudProviderName"));
  draft.carryAll("text", {
    "network.nodePortRange": server.get("serviceNodePortRange"),
    "dns.address": server.get("clusterDNS"),
    "dns.domain": server.get("clusterDomain"),
  });
  draft.carryAll("number", { "backup.keep": server.get("etcd", "backupConfig", "retention") });
  const disabled = server.get("disableComponents", "pluginComponents").items();
  const nginx = disabled.find(({ tree }) => tree.value === "rke2-ingress-nginx");
  if (nginx) nginx.accept();
  else replaceNginx(draft);
  const metrics = disabled.find(({ tree }) => tree.value === "rke2-metrics-server");
  metrics?.accept();
  draft.assume({ "metricsServer.enabled": !metrics });
  convertRke2Mirrors(draft, controlPlane.get("privateRegistriesConfig", "mirrors"));
}
