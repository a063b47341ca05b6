import type { Component } from "../catalog/types.ts";
import { parseImageVersion } from "../catalog/version.ts";
import type { PluginName } from "./plugins/index.ts";

/** The component that determines which Kubernetes minors each plugin supports. */
export const PLUGIN_COMPONENTS: Partial<Record<PluginName, Component>> = {
  calico: "calico",
  canal: "calico",
  cilium: "cilium",
  flannel: "flannel",
};

/** The etcd version requested by `artifacts.images.etcd` or `versions.etcd`. */
export function findRequestedEtcd({
  artifacts,
  versions,
}: {
  artifacts: { images: { etcd?: string } };
  versions: { etcd?: string };
}): string | undefined {
  return parseImageVersion(artifacts.images.etcd ?? "") ?? versions.etcd;
}
