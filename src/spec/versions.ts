import { getCatalogVersions } from "../catalog/index.ts";
import { COMPONENT_NAMES, type Component, type Versions } from "../catalog/types.ts";
import { findRequestedEtcd, PLUGIN_COMPONENTS } from "./requested-versions.ts";
import type { Spec } from "./schema.ts";

/** The version of every component: the file's, or else the catalog's. */
export function getVersions(spec: Spec): Versions {
  const defaults = getCatalogVersions(spec.kubernetes.version);
  return { ...defaults, ...spec.versions, etcd: findRequestedEtcd(spec) ?? defaults.etcd };
}

/** Why `versions[name]` has no effect in this cluster; undefined if it has one. */
export function findUnusedReason(
  { network, kubernetes, ingress, metricsServer, storage, artifacts }: Spec,
  name: Component,
): string | undefined {
  const images: Record<string, string | undefined> = artifacts.images;
  const getImageOverrideReason = (path: string, image: string | undefined): string | undefined =>
    image && `${path} names its image`;
  const getReasonIfUnused = (isUsed: unknown, reason: string): string | undefined => (isUsed ? undefined : reason);
  const otherPluginReason = `the plugin is ${network.plugin}`;
  const { flannel, mesh } = network;
  const reasons: Partial<Record<Component, string>> = {
    haproxy: getReasonIfUnused(!kubernetes.endpoint, "kubernetes.endpoint is set"),
    traefik: getReasonIfUnused(ingress.controller === "traefik", `ingress.controller is ${ingress.controller}`),
    metricsServer: getReasonIfUnused(metricsServer.enabled, "metricsServer.enabled is false"),
    localPath: getReasonIfUnused(storage.localPath.enabled, "storage.localPath.enabled is false"),
    gatewayApi: getReasonIfUnused(ingress.gatewayApi, "ingress.gatewayApi is false"),
    calico: getReasonIfUnused(PLUGIN_COMPONENTS[network.plugin] === "calico", otherPluginReason),
    cilium: getReasonIfUnused(network.plugin === "cilium", otherPluginReason),
    flannel:
      getReasonIfUnused(flannel ?? network.canal, otherPluginReason) ??
      getImageOverrideReason("network.flannel.image", flannel?.image),
    flannelCni:
      getReasonIfUnused(flannel, otherPluginReason) ??
      getImageOverrideReason("network.flannel.cniImage", flannel?.cniImage),
    kubeNetworkPolicies:
      getReasonIfUnused(flannel?.networkPolicy, "network.flannel.networkPolicy is not on") ??
      getImageOverrideReason("network.flannel.policyImage", flannel?.policyImage),
    kubeRouter:
      getReasonIfUnused(mesh?.policyEngine === "kube-router", "network.mesh.policyEngine is not kube-router") ??
      getImageOverrideReason("network.mesh.kubeRouterImage", mesh?.kubeRouterImage),
  };
  // etcd's version also selects etcdctl and etcdutl.
  return (
    reasons[name] ?? (name === "etcd" ? undefined : getImageOverrideReason(`artifacts.images.${name}`, images[name]))
  );
}

export function listUsedComponents(spec: Spec): Component[] {
  return COMPONENT_NAMES.filter((name) => !findUnusedReason(spec, name));
}
