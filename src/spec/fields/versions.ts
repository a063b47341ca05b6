import * as z from "zod";
import { CATALOG, NOT_INSTALLED } from "../../catalog/index.ts";
import type { Component } from "../../catalog/types.ts";
import { compareVersions } from "../../catalog/version.ts";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";

const RELEASE = /^v?((?:0|[1-9]\d{0,3})(?:\.(?:0|[1-9]\d{0,3})){2})$/i;

interface Constraints {
  pattern?: RegExp;
  minVersion?: string;
  /** Throws for a release that hosts cannot run. */
  check?: (version: string) => void;
}

function defineVersion(
  description: string,
  example: string,
  { pattern = RELEASE, minVersion, check }: Constraints = {},
): z.ZodOptional<z.ZodType<string, string>> {
  const parseVersion = (text: string): string => {
    const version = pattern.exec(text)?.[1]?.toLowerCase();
    if (!version) rejectValue(`${quoteValue(text)} is not a release`, `Write the whole version, such as ${example}.`);
    if (minVersion && compareVersions(version, minVersion) < 0)
      rejectValue(`${version} is too old`, `Use ${minVersion} or later.`);
    check?.(version);
    return version;
  };
  return field(parsed("version", parseVersion).optional(), { description, example, derived: "from the catalog" });
}

function checkNodeMajor(version: string): void {
  const [major] = CATALOG.common.node.split(".");
  if (version.startsWith(`${major}.`)) return;
  rejectValue(
    `the agent runs on Node.js ${major}, not on ${version}`,
    `Use a ${major}.x release. Later ones need libatomic, which an unprovisioned host lacks.`,
  );
}

const settings = z.strictObject({
  containerd: defineVersion("containerd. A host that had its own before Hawser keeps that one.", "2.3.9", {
    minVersion: "1.7.0",
  }),
  runc: defineVersion("runc. A host with its own containerd keeps its runc too.", "1.4.5", { minVersion: "1.1.0" }),
  cniPlugins: defineVersion("The standard CNI plugins.", "1.10.0", { minVersion: "1.0.0" }),
  crictl: defineVersion(`crictl, or \`${NOT_INSTALLED}\` to go without it.`, "1.37.0", {
    pattern: new RegExp(`^v?(\\d{1,4}\\.\\d{1,4}\\.\\d{1,4}|${NOT_INSTALLED})$`, "i"),
  }),
  etcd: defineVersion("etcd, etcdctl and etcdutl. It never goes down, and rises one minor at a time.", "3.7.5", {
    minVersion: "3.5.0",
  }),
  coredns: defineVersion("CoreDNS.", "1.14.7"),
  pause: defineVersion("The pod sandbox image.", "3.10.2", { pattern: /^v?(\d{1,4}(?:\.\d{1,4}){1,2})$/i }),
  haproxy: defineVersion("HAProxy, the API balancer on each node.", "3.2.31"),
  traefik: defineVersion("Traefik, the ingress controller.", "3.7.23", { minVersion: "3.0.0" }),
  node: defineVersion("The Node.js that the agent runs on.", "24.24.0", { check: checkNodeMajor }),
  // Helm 4.0.0 fails when an install adopts existing objects.
  helm: defineVersion("The Helm that installs charts, from the operator's machine.", "4.3.3", { minVersion: "4.2.0" }),
  calico: defineVersion("Calico, also as a part of canal.", "3.33.1"),
  cilium: defineVersion("Cilium.", "1.20.6"),
  flannel: defineVersion("flanneld, with the plugins flannel and canal.", "0.28.11"),
  flannelCni: defineVersion("flannel's CNI plugin.", "1.10.0-flannel1", {
    pattern: /^v?(\d{1,4}\.\d{1,4}\.\d{1,4}-flannel\d{1,4})$/i,
  }),
  kubeRouter: defineVersion("kube-router, as the policy engine of `mesh`.", "2.11.2"),
  kubeNetworkPolicies: defineVersion("kube-network-policies, as the policy engine of flannel.", "1.1.3"),
  metricsServer: defineVersion("metrics-server.", "0.9.2", { minVersion: "0.8.0" }),
  // Earlier releases have no readiness endpoint.
  localPath: defineVersion("local-path-provisioner.", "0.0.39", { minVersion: "0.0.37" }),
  // Earlier releases lack some of the standard channel's resources.
  gatewayApi: defineVersion("The Gateway API's CRDs.", "1.6.3", { minVersion: "1.6.0" }),
} satisfies Record<Component, unknown>);

export const versions = field(settings.prefault({}), {
  description:
    "Releases to use in place of the catalog's. On an existing cluster, one that is left out keeps running as it is until kubernetes.version changes.",
  example: { containerd: "2.3.9", runc: "1.4.5" },
});
