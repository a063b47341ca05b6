import {
  CATALOG,
  findMinorEntry,
  findUnmetRange,
  getDefaultKubernetesVersion,
  hasSafeNftables,
  listMinors,
} from "../../catalog/index.ts";
import { COMPONENT_NAMES, type Component, type MinorRange } from "../../catalog/types.ts";
import { compareVersions, getMinorVersion, getReleaseLine } from "../../catalog/version.ts";
import type { Issue } from "../problem.ts";
import { findRequestedEtcd, PLUGIN_COMPONENTS } from "../requested-versions.ts";
import type { Spec } from "../schema.ts";
import { findUnusedReason, getVersions } from "../versions.ts";
import type { Rule } from "./rule.ts";

const VERSION = ["kubernetes", "version"];

function describeRange({ from, to }: MinorRange): string {
  return from && to ? `${from} to ${to}` : from ? `${from} and later` : `${to} and earlier`;
}

function* checkKubernetesSupport({ kubernetes: { version } }: Spec): Iterable<Issue> {
  const entry = findMinorEntry(version);
  const warning = { severity: "warning", path: VERSION } as const;
  if (!entry) {
    yield {
      ...warning,
      message: `Kubernetes ${getReleaseLine(version)} is unknown to this Hawser, whose catalog ends at ${listMinors().at(-1)}`,
      fix: "Check the number, or upgrade Hawser. Until then it gets the components of the catalog's last minor.",
    };
  } else if (entry.endOfLife < new Date().toISOString().slice(0, 10)) {
    const next = CATALOG.kubernetes[`1.${getMinorVersion(version) + 1}`];
    yield {
      ...warning,
      message: `Kubernetes ${getReleaseLine(version)} reached its end of life on ${entry.endOfLife}, and gets no security fixes`,
      fix: next
        ? `Upgrade one minor at a time, next to ${next.version}. A new cluster can start at ${getDefaultKubernetesVersion()}.`
        : "Upgrade Hawser, whose catalog has no later minor.",
    };
  }
}

function* checkComponentSupport(spec: Spec): Iterable<Issue> {
  const pluginComponent = PLUGIN_COMPONENTS[spec.network.plugin];
  if (pluginComponent) yield* checkSupportedRange(spec, pluginComponent, ["network", "plugin"]);
  if (spec.metricsServer.enabled) yield* checkSupportedRange(spec, "metricsServer", ["metricsServer", "enabled"]);
}

/** `selectorPath` is the field that selects the component `name`. */
function* checkSupportedRange(spec: Spec, name: Component, selectorPath: string[]): Iterable<Issue> {
  const range = findUnmetRange(name, getVersions(spec)[name], spec.kubernetes.version);
  if (!range) return;
  yield {
    severity: "warning",
    path: VERSION,
    message: `${name} ${getVersions(spec)[name]} supports Kubernetes ${describeRange(range)}, not ${spec.kubernetes.version}`,
    fix: `Use a Kubernetes release in that range, or set versions.${name} to one that supports this.`,
    uses: [selectorPath, ["versions", name]],
  };
}

function* checkGatewaySupport(spec: Spec): Iterable<Issue> {
  const { traefik, gatewayApi } = getVersions(spec);
  if (!spec.ingress.gatewayApi || compareVersions(traefik, "3.8.0") < 0 || compareVersions(gatewayApi, "1.7.0") >= 0)
    return;
  yield {
    path: ["versions", "gatewayApi"],
    message: `Traefik ${traefik} needs the Gateway API 1.7.0 or later, not ${gatewayApi}`,
    fix: "Change one of the two versions.",
    uses: [["versions", "traefik"]],
  };
}

function* checkEtcdSupport(spec: Spec): Iterable<Issue> {
  const { etcd } = getVersions(spec);
  const range = findUnmetRange("etcd", etcd, spec.kubernetes.version);
  if (!range) return;
  yield {
    path: spec.artifacts.images.etcd ? ["artifacts", "images", "etcd"] : ["versions", "etcd"],
    message: `etcd ${etcd} does not take the flags that kubeadm ${spec.kubernetes.version} passes; it runs with Kubernetes ${describeRange(range)}`,
    fix: "Change one of the two versions.",
    uses: [VERSION],
  };
}

function* checkProxyMode({ kubernetes: { version }, network }: Spec): Iterable<Issue> {
  if (network.cilium?.kubeProxyReplacement) return;
  const warning = { severity: "warning", path: ["network", "kubeProxy"], uses: [VERSION] } as const;
  if (network.kubeProxy === "ipvs") {
    const fix = "Move to nftables or iptables before Kubernetes 1.40, which turns it off by default.";
    yield { ...warning, message: "Kubernetes has deprecated kube-proxy's ipvs mode", fix };
  } else if (network.kubeProxy === "nftables" && !hasSafeNftables(version)) {
    const fixedVersion = findMinorEntry(version)?.safeNftablesFrom;
    yield {
      ...warning,
      message: `kube-proxy ${version} crashes in nftables mode once another process on a host, such as fail2ban, creates a set with nft 1.1.2 or later`,
      fix: `Set network.kubeProxy to iptables${fixedVersion ? `, or upgrade to ${fixedVersion} or later` : ""}.`,
    };
  }
}

function* checkUnusedVersions(spec: Spec): Iterable<Issue> {
  for (const name of COMPONENT_NAMES) {
    const reason = spec.versions[name] && findUnusedReason(spec, name);
    if (!reason) continue;
    yield {
      severity: "warning",
      path: ["versions", name],
      message: `${spec.versions[name]} has no effect, because ${reason}`,
      fix: "Remove it, or change that setting.",
      uses: [["network", "plugin"]],
    };
  }
  const requested = findRequestedEtcd(spec);
  if (spec.versions.etcd && requested && compareVersions(spec.versions.etcd, requested) !== 0) {
    yield {
      path: ["versions", "etcd"],
      message: `${spec.versions.etcd} is not the ${requested} of artifacts.images.etcd`,
      fix: "Remove it: etcdctl and etcdutl follow the image's tag.",
    };
  }
}

/** These also apply to the versions that an existing cluster keeps, which the file does not show. */
export const supportRules: Rule[] = [
  checkKubernetesSupport,
  checkComponentSupport,
  checkGatewaySupport,
  checkEtcdSupport,
  checkProxyMode,
];

export const versionRules: Rule[] = [...supportRules, checkUnusedVersions];
