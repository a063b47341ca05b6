/** Format 1 does not store a cluster's defaults and versions. They were those of the one release that wrote it. */
import { pick } from "es-toolkit";
import { UPSTREAM_CANAL_FLANNEL } from "../catalog/sources.ts";
import { compareVersions } from "../catalog/version.ts";
import type { Spec } from "../spec/index.ts";
import { findRequestedEtcd } from "../spec/requested-versions.ts";
import { listUsedComponents } from "../spec/versions.ts";
import defaults from "./format-1-defaults.json" with { type: "json" };
import type { RetainedSettings } from "./retained-settings.ts";

export function getFormat1Settings(spec: Spec): RetainedSettings {
  // Binaries are omitted: a bundle may have had other versions, and each host's record has the actual ones.
  const versions: RetainedSettings["versions"] = {
    etcd: findRequestedEtcd(spec) ?? (compareVersions(spec.kubernetes.version, "1.34.0") >= 0 ? "3.6.11" : "3.5.26"),
    coredns: "1.12.1",
    pause: "3.10.1",
    haproxy: "3.2.19",
    traefik: "3.7.11",
    calico: "3.32.1",
    cilium: "1.20.0",
    flannel: spec.network.plugin === "canal" ? UPSTREAM_CANAL_FLANNEL : "0.28.9",
    flannelCni: "1.9.1-flannel3",
    kubeRouter: "2.11.1",
    kubeNetworkPolicies: "1.0.0",
  };
  return { defaults, versions: { ...pick(versions, listUsedComponents(spec)), kubernetes: spec.kubernetes.version } };
}
