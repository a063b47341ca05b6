import { getPlugin } from "../../blueprint/plugins/index.ts";
import { compareVersions } from "../../catalog/version.ts";
import { findNftablesBlocker, type Platform } from "../../inventory/nftables-support.ts";
import type { NodeSpec, Spec } from "../../spec/index.ts";
import { HawserError } from "../../util/errors.ts";

export const WITHOUT_CGROUP_V1 = "1.35";
/** The first version that reads all of the configuration that Hawser writes, and serves CRI v1. */
const MIN_CONTAINERD_VERSION = "1.6.0";
const WITHOUT_CONTAINERD_1 = "1.39";

/** Finds what would prevent the kubelet or kube-proxy from starting, and would otherwise show only as a timeout. */
export function checkPlatform(spec: Spec, host: Platform, isNewHost: boolean, node?: NodeSpec): HawserError[] {
  const failures: HawserError[] = [];
  const { version } = spec.kubernetes;
  const failsOnCgroupV1 =
    node?.overrides?.kubelet?.failCgroupV1 ??
    spec.overrides.kubelet.failCgroupV1 ??
    compareVersions(version, WITHOUT_CGROUP_V1) >= 0;
  if (host.machine.cgroupV1 && failsOnCgroupV1) {
    failures.push(
      new HawserError(`the host uses cgroup v1, on which the kubelet ${version} does not start`, {
        fix: "Boot it with systemd.unified_cgroup_hierarchy=1, or set overrides.kubelet.failCgroupV1 to false.",
      }),
    );
  }
  const usesNftables = spec.network.kubeProxy === "nftables" && !getPlugin(spec).traits(spec).replacesKubeProxy;
  // An old nft is a risk and no certain failure, so a node that is in service with one stays manageable.
  const blocker = usesNftables && findNftablesBlocker(isNewHost ? host : { machine: host.machine });
  if (blocker)
    failures.push(new HawserError(blocker, { fix: "Upgrade that component, or set network.kubeProxy to iptables." }));
  const containerd = host.unmanagedContainerd?.version;
  const minVersion = compareVersions(version, WITHOUT_CONTAINERD_1) >= 0 ? "2.0.0" : MIN_CONTAINERD_VERSION;
  if (containerd && compareVersions(containerd, minVersion) < 0) {
    failures.push(
      new HawserError(`the host's own containerd is ${containerd}, and the kubelet ${version} needs ${minVersion}`, {
        fix: "Upgrade containerd with the host's package manager, or remove it so that Hawser installs one.",
      }),
    );
  }
  return failures;
}
