/** kube-router configured only to enforce NetworkPolicy. */
import type { V1DaemonSetSpec } from "@kubernetes/client-node";
import { getPinnedImage } from "../../../artifacts/catalog.ts";
import type { Spec } from "../../../spec/index.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import {
  buildNodeDaemonPodSpec,
  buildReadRule,
  buildRoleAndBinding,
  buildServiceAccount,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../../objects.ts";
import type { HostPart } from "../../types.ts";
import { buildDirectApiEnvironment, buildHostVolume, getPodRange, toEnvVars } from "../parts.ts";

const NAME = "kube-router";
const HEALTH = { host: "127.0.0.1", port: 20244, path: "/healthz" };
const labels = { "k8s-app": NAME };

const getKubeRouterImage = (spec: Spec): string =>
  spec.network.mesh?.kubeRouterImage ?? getPinnedImage(spec, "kubeRouter");

export function buildKubeRouterObjects(spec: Spec): KubeObject[] {
  const rules = [
    buildReadRule("", "namespaces", "nodes", "pods", "services"),
    buildReadRule("discovery.k8s.io", "endpointslices"),
    buildReadRule("networking.k8s.io", "networkpolicies"),
  ];
  const metadata = { name: NAME, namespace: SYSTEM_NAMESPACE, labels };
  return [
    buildServiceAccount(NAME),
    ...buildRoleAndBinding(NAME, rules, [toAccountSubject(NAME)]),
    { apiVersion: "apps/v1", kind: "DaemonSet", metadata, spec: buildDaemonSetSpec(spec) },
  ];
}

export function buildKubeRouterPart(spec: Spec): HostPart {
  return {
    images: [getKubeRouterImage(spec)],
    // For `down`, which has no other way to remove the sets.
    executables: ["ipset"],
    cleanupTargets: {
      chains: ["KUBE-ROUTER-*", "KUBE-POD-FW-*", "KUBE-NWPLCY-*"],
      ruleComments: ["rule to explicitly ACCEPT traffic that comply to network policies"],
      ipsets: ["KUBE-SRC-*", "KUBE-DST-*", "kube-router-*"].flatMap((set) => [set, `inet6:${set}`]),
    },
  };
}

function buildDaemonSetSpec(spec: Spec): V1DaemonSetSpec {
  const { network } = spec;
  const flags = {
    "run-firewall": true,
    "run-router": false,
    "run-service-proxy": false,
    "enable-cni": false,
    "enable-ipv4": getPodRange(network, 4) !== undefined,
    "enable-ipv6": getPodRange(network, 6) !== undefined,
    "service-cluster-ip-range": network.serviceCidrs.join(","),
    "service-node-port-range": network.nodePortRange,
    "hostname-override": "$(NODE_NAME)",
    "health-addr": HEALTH.host,
    "health-port": HEALTH.port,
  };
  return {
    selector: { matchLabels: labels },
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "20%" } },
    template: {
      metadata: { labels },
      spec: {
        ...buildNodeDaemonPodSpec(NAME),
        containers: [
          {
            name: NAME,
            image: getKubeRouterImage(spec),
            args: Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
            env: toEnvVars({ NODE_NAME: { field: "spec.nodeName" }, ...buildDirectApiEnvironment(spec) }),
            resources: { requests: { cpu: "100m", memory: "128Mi" } },
            livenessProbe: { httpGet: HEALTH, initialDelaySeconds: 60, periodSeconds: 10 },
            readinessProbe: { httpGet: HEALTH, periodSeconds: 3 },
            securityContext: { privileged: true },
            volumeMounts: [
              { name: "lib-modules", mountPath: "/lib/modules", readOnly: true },
              { name: "xtables-lock", mountPath: "/run/xtables.lock" },
            ],
          },
        ],
        volumes: [
          buildHostVolume("lib-modules", "/lib/modules"),
          buildHostVolume("xtables-lock", "/run/xtables.lock", "FileOrCreate"),
        ],
      },
    },
  };
}
