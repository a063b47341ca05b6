/** Shared by Calico's manifests: calico.yaml, calico-vxlan.yaml and canal.yaml. */

import type { V1Container } from "@kubernetes/client-node";
import { resolveSource } from "../../../artifacts/catalog.ts";
import { type CALICO_MANIFESTS, locateCalicoManifest } from "../../../catalog/sources.ts";
import { compareVersions } from "../../../catalog/version.ts";
import { PATHS } from "../../../protocol/paths.ts";
import type { NetworkSpec, Patch, Spec } from "../../../spec/index.ts";
import { getVersions } from "../../../spec/versions.ts";
import type { CleanupTargets } from "../../../state/host-facts.ts";
import { toJson } from "../../../util/formats.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import type { Settings } from "../../../util/merge.ts";
import { buildRestartAnnotations } from "../../objects.ts";
import type { RemoteSource } from "../../release.ts";
import { getPodRange, toEnvVars } from "../parts.ts";

export function getManifestSource(spec: Spec, name: (typeof CALICO_MANIFESTS)[number]): RemoteSource {
  return resolveSource(spec, locateCalicoManifest(getVersions(spec).calico, name));
}

/** From 3.33, one binary and one image hold every component but calico-node. */
export function hasSingleBinary(spec: Spec): boolean {
  return compareVersions(getVersions(spec).calico, "3.33.0") >= 0;
}

export const FELIX_CLEANUP_TARGETS: CleanupTargets = {
  links: ["cali*"],
  tables: ["ip calico", "ip6 calico", "arp calico-arp"],
  chains: ["cali-*"],
  ruleComments: ["cali:*"],
  ipsets: ["cali4*", "cali6*"],
  paths: [
    `${PATHS.cniConfig}/calico-kubeconfig`,
    ...["calico", "calico-ipam"].map((name) => `${PATHS.cniBin}/${name}`),
    ...["/var/lib/calico", "/run/calico", "/var/log/calico", "/run/nodeagent", "/sys/fs/bpf/calico"],
  ],
};

/** The CNI file, with the placeholders that upstream's installer fills in. */
export function buildConflist(ipam: Settings): string {
  const calico = {
    type: "calico",
    log_level: "info",
    log_file_path: "/var/log/calico/cni/cni.log",
    datastore_type: "kubernetes",
    nodename: "__KUBERNETES_NODE_NAME__",
    mtu: "__CNI_MTU__",
    ipam,
    policy: { type: "k8s" },
    kubernetes: { kubeconfig: "__KUBECONFIG_FILEPATH__" },
  };
  const plugins = [calico, { type: "portmap", snat: true, capabilities: { portMappings: true } }];
  return toJson({ name: "k8s-pod-network", cniVersion: "0.3.1", plugins }).replace('"__CNI_MTU__"', "__CNI_MTU__");
}

export function buildFelixEnvironment(network: NetworkSpec): Record<string, string | boolean> {
  return {
    FELIX_IPV6SUPPORT: Boolean(getPodRange(network, 6)),
    // Felix must program the same kernel interface as kube-proxy, or their rules are not ordered.
    FELIX_NFTABLESMODE: network.kubeProxy === "nftables" ? "Enabled" : "Disabled",
    FELIX_KUBENODEPORTRANGES: network.nodePortRange.replace("-", ":"),
    FELIX_USAGEREPORTINGENABLED: false,
  };
}

/** The installer would replace the four that Hawser installs and tracks. Neither conflist uses `flannel`. */
const SKIPPED_CNI_BINARIES = ["host-local", "loopback", "portmap", "tuning", "flannel"];

interface NodeChanges {
  configMap: string;
  data: Record<string, string>;
  daemonSet: string;
  maxUnavailable: number | string;
  containers: V1Container[];
}

export function buildNodePatches({ configMap, data, daemonSet, maxUnavailable, containers }: NodeChanges): Patch[] {
  const initContainers = [{ name: "install-cni", env: toEnvVars({ SKIP_CNI_BINARIES: SKIPPED_CNI_BINARIES.join() }) }];
  const template = {
    metadata: { annotations: buildRestartAnnotations(JSON.stringify(data)) },
    spec: { initContainers, containers },
  };
  return [
    { kind: "ConfigMap", name: configMap, merge: { data } },
    {
      kind: "DaemonSet",
      name: daemonSet,
      merge: { spec: { updateStrategy: { rollingUpdate: { maxUnavailable } }, template } },
    },
  ];
}

export function buildResource(kind: string, name: string, spec: Settings): KubeObject {
  return { apiVersion: "crd.projectcalico.org/v1", kind, metadata: { name }, spec };
}
