import type { V1DaemonSetSpec, V1Probe } from "@kubernetes/client-node";
import { getKubernetesImage } from "../../artifacts/catalog.ts";
import { ANYWHERE } from "../../firewall/flow.ts";
import { hasAddressPool } from "../../spec/floating-addresses.ts";
import type { Spec } from "../../spec/index.ts";
import { PORTS } from "../../spec/ports.ts";
import { getFamily } from "../../util/address.ts";
import { toYaml } from "../../util/formats.ts";
import { mergeSettings } from "../../util/merge.ts";
import { buildKubeconfig } from "../endpoint.ts";
import {
  buildClusterRoleBinding,
  buildMountedConfigMap,
  buildNodeDaemonPodSpec,
  buildRestartAnnotations,
  buildRoleAndBinding,
  buildServiceAccount,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../objects.ts";
import type { MeshContext } from "../plugins/mesh/names.ts";
import type { Component } from "../types.ts";

const NAME = "kube-proxy";
const DIRECTORY = "/var/lib/kube-proxy";
const SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEFAULT_MASQUERADE_BIT = 14;
const labels = { "k8s-app": NAME };

/** Uses kubeadm's object names, so that kubeadm recognises it. */
export const kubeProxy: Component = {
  host({ spec }) {
    const isIpvs = spec.network.kubeProxy === "ipvs";
    return {
      images: [getKubernetesImage(spec, NAME)],
      modules: isIpvs ? ["ip_vs", "ip_vs_rr"] : [],
      cleanupTargets: { tables: ["ip kube-proxy", "ip6 kube-proxy"], chains: ["KUBE-*"], links: ["kube-ipvs0"] },
    };
  },

  objects({ spec }) {
    const data = {
      "config.conf": toYaml(buildKubeProxyConfiguration(spec)),
      "kubeconfig.conf": toYaml(
        buildKubeconfig(spec, `${SERVICE_ACCOUNT_DIRECTORY}/ca.crt`, {
          tokenFile: `${SERVICE_ACCOUNT_DIRECTORY}/token`,
        }),
      ),
    };
    const configReadRule = { apiGroups: [""], resources: ["configmaps"], resourceNames: [NAME], verbs: ["get"] };
    const joiningNodes = { kind: "Group", name: "system:bootstrappers:kubeadm:default-node-token" } as const;
    return [
      buildServiceAccount(NAME),
      buildClusterRoleBinding("kubeadm:node-proxier", "system:node-proxier", [toAccountSubject(NAME)]),
      ...buildRoleAndBinding(NAME, [configReadRule], [joiningNodes], SYSTEM_NAMESPACE),
      ...buildMountedConfigMap(NAME, data),
      {
        apiVersion: "apps/v1",
        kind: "DaemonSet",
        metadata: { name: NAME, namespace: SYSTEM_NAMESPACE, labels },
        spec: buildDaemonSetSpec(spec, JSON.stringify(data)),
      },
    ];
  },
};

/** The packet mark with which kube-proxy requests masquerading. */
export function getMasqueradeMark({ network, overrides }: MeshContext["spec"]): number {
  const section = overrides.kubeProxy[network.kubeProxy === "nftables" ? "nftables" : "iptables"];
  const bit = (section as { masqueradeBit?: unknown } | undefined)?.masqueradeBit;
  return 2 ** (typeof bit === "number" ? bit : DEFAULT_MASQUERADE_BIT);
}

function buildKubeProxyConfiguration(spec: Spec): unknown {
  const defaults = {
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    bindAddress: spec.network.podCidrs.map(getFamily)[0] === 6 ? "::" : "0.0.0.0",
    clientConnection: { kubeconfig: `${DIRECTORY}/kubeconfig.conf` },
    clusterCIDR: spec.network.podCidrs.join(","),
    mode: spec.network.kubeProxy,
    // IPVS puts every Service's address on every node, which would otherwise respond to ARP for it.
    ...(spec.network.kubeProxy === "ipvs" && hasAddressPool(spec) && { ipvs: { strictARP: true } }),
    // Unlike the other modes, this one serves only a node's primary address, which outside clients may not reach.
    ...(spec.network.kubeProxy === "nftables" &&
      spec.firewall.nodePortCidrs.length > 0 && { nodePortAddresses: ANYWHERE }),
  };
  return mergeSettings(defaults, spec.overrides.kubeProxy);
}

/** Without a probe, a pod that exits immediately would count as available and the rolling update would continue. */
function buildReadinessProbe({ overrides }: Spec): V1Probe | undefined {
  if ("healthzBindAddress" in overrides.kubeProxy) return undefined;
  return { httpGet: { path: "/livez", port: PORTS.proxyHealth }, periodSeconds: 1, failureThreshold: 10 };
}

function buildDaemonSetSpec(spec: Spec, configuration: string): V1DaemonSetSpec {
  return {
    selector: { matchLabels: labels },
    // Rules stay in the kernel while a pod is replaced, but go stale under one that does not start.
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "10%" } },
    template: {
      metadata: { labels, annotations: buildRestartAnnotations(configuration) },
      spec: {
        ...buildNodeDaemonPodSpec(NAME),
        containers: [
          {
            name: NAME,
            image: getKubernetesImage(spec, NAME),
            command: [
              `/usr/local/bin/${NAME}`,
              `--config=${DIRECTORY}/config.conf`,
              "--hostname-override=$(NODE_NAME)",
            ],
            env: [{ name: "NODE_NAME", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "spec.nodeName" } } }],
            // Without a CPU request, kube-proxy would be starved on a busy node, whose Service rules would go stale.
            resources: { requests: { cpu: "100m" } },
            readinessProbe: buildReadinessProbe(spec),
            securityContext: { privileged: true },
            volumeMounts: [
              { name: NAME, mountPath: DIRECTORY },
              { name: "xtables-lock", mountPath: "/run/xtables.lock" },
              { name: "lib-modules", mountPath: "/lib/modules", readOnly: true },
            ],
          },
        ],
        volumes: [
          { name: NAME, configMap: { name: NAME } },
          { name: "xtables-lock", hostPath: { path: "/run/xtables.lock", type: "FileOrCreate" } },
          { name: "lib-modules", hostPath: { path: "/lib/modules" } },
        ],
      },
    },
  };
}
