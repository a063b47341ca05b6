import { getKubernetesBinary } from "../../artifacts/catalog.ts";
import { createPortFlow } from "../../firewall/flow.ts";
import { PATHS, UNITS } from "../../protocol/paths.ts";
import type { Spec } from "../../spec/index.ts";
import { applyOverrides, listOverrideLayers } from "../../spec/node-settings.ts";
import { hasSecretReferences, type SecretResolver } from "../../spec/override-secrets.ts";
import { PORTS } from "../../spec/ports.ts";
import { joinLines, toUnit } from "../../util/formats.ts";
import type { Settings } from "../../util/merge.ts";
import { buildKubeconfig } from "../endpoint.ts";
import type { ClusterNode, Component, HostFile } from "../types.ts";
import { hardenKubelet, isCis } from "./cis/settings.ts";

export const CRI_ENDPOINT = `unix://${PATHS.criSocket}`;

const PACKAGED_DROP_IN = `${PATHS.units}/${UNITS.kubelet}.d/10-kubeadm.conf`;
const MANAGED_RESOLV_CONF = `${PATHS.config}/resolv.conf`;
const TYPE = { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" };

/** The settings that all kubelets share, and that kubeadm passes to a manually joined node. */
export function buildKubeletConfiguration(spec: Spec, secret: SecretResolver): Settings {
  const defaults = {
    ...TYPE,
    authentication: { anonymous: { enabled: false }, webhook: { enabled: true }, x509: { clientCAFile: PATHS.ca } },
    authorization: { mode: "Webhook" },
    cgroupDriver: "systemd",
    clusterDNS: [spec.dns.address],
    clusterDomain: spec.dns.domain,
    containerRuntimeEndpoint: CRI_ENDPOINT,
    rotateCertificates: true,
    serializeImagePulls: false,
    staticPodPath: PATHS.manifests,
  };
  return applyOverrides(hardenKubelet(spec, defaults), [spec.overrides.kubelet], secret);
}

export const kubelet: Component = {
  flows: () => [
    createPortFlow("tcp", PORTS.kubelet, {
      name: "kubelet",
      from: ["nodes", "pods"],
      to: "nodes",
      why: "logs, exec and metrics",
    }),
  ],

  host({ spec, facts, toSharedYaml }, node) {
    const restarts = [UNITS.kubelet];
    const shared = buildKubeletConfiguration(spec, facts.secret);
    const configuration = applyOverrides(shared, [node.overrides?.kubelet ?? {}], facts.secret);
    const flagOverrides = listOverrideLayers(spec, node, "kubeletArgs");
    const userFlagValues = applyOverrides({}, flagOverrides, facts.secret);
    const hostResolver = spec.dns.upstreams.length === 0 ? node.facts.resolvConf : undefined;
    // Hawser creates the Node, so that its subnet is set before the controller manager could allocate one.
    // Only a listed node's request for a serving certificate is approved, so that setting is not a shared one.
    const nodeConfiguration = {
      resolvConf: hostResolver ?? MANAGED_RESOLV_CONF,
      serverTLSBootstrap: true,
      ...configuration,
      registerNode: false,
    };
    const user = { "client-certificate": PATHS.kubeletCredential, "client-key": PATHS.kubeletCredential };
    const userFlags = formatFlags(userFlagValues);
    const unitMode = isCis(spec) ? 0o600 : 0o644;
    const files: HostFile[] = [
      {
        path: `${PATHS.units}/${UNITS.kubelet}`,
        content: buildKubeletUnit(configuration.failSwapOn !== false),
        mode: unitMode,
        early: true,
        restarts,
      },
      {
        path: PACKAGED_DROP_IN,
        content: "# Hides the file of this name in the kubeadm package.\n",
        mode: unitMode,
        early: true,
        restarts,
      },
      {
        path: PATHS.kubeletConfig,
        content: toSharedYaml(nodeConfiguration),
        mode: 0o600,
        secret: hasSecretReferences(listOverrideLayers(spec, node, "kubelet")),
        restarts,
      },
      {
        path: PATHS.kubeletFlags,
        content: buildFlagsFile(spec, node, userFlagValues),
        mode: 0o600,
        secret: hasSecretReferences(flagOverrides),
        restarts,
        ...(userFlags.length > 0 && { validateCommand: [`${PATHS.bin}/kubelet`, ...userFlags, "--version"] }),
      },
      {
        path: `${PATHS.kubelet}/instance-config.yaml`,
        content: toSharedYaml({ containerRuntimeEndpoint: CRI_ENDPOINT }),
      },
      {
        path: PATHS.kubeletKubeconfig,
        content: toSharedYaml(buildKubeconfig(spec, PATHS.ca, user)),
        mode: 0o600,
        restarts,
      },
    ];
    if (!hostResolver) {
      files.push({
        path: MANAGED_RESOLV_CONF,
        content: joinLines(...spec.dns.upstreams.map((server) => `nameserver ${server}`)),
      });
    }
    const { arch } = node.facts;
    return {
      artifacts: [
        getKubernetesBinary(spec, "kubeadm", arch),
        { ...getKubernetesBinary(spec, "kubelet", arch), restarts },
      ],
      files,
      units: [UNITS.kubelet],
      cleanupTargets: {
        chains: ["KUBE-*"],
        paths: [PATHS.kubelet, PATHS.kubernetes, "/var/log/pods", "/var/log/containers", "/usr/libexec/kubernetes"],
      },
    };
  },
};

/** The layout that kubeadm expects, so that `kubeadm join` and `kubeadm upgrade` can manage this kubelet too. */
function buildKubeletUnit(isSwapDisabled: boolean): string {
  const kubeconfigs = `--bootstrap-kubeconfig=${PATHS.kubernetes}/bootstrap-kubelet.conf --kubeconfig=${PATHS.kubeletKubeconfig}`;
  return toUnit({
    Unit: {
      Description: "Kubernetes node agent",
      Wants: `network-online.target ${UNITS.containerd}`,
      After: `network-online.target swap.target ${UNITS.containerd}`,
      StartLimitIntervalSec: "0",
    },
    Service: {
      EnvironmentFile: `-${PATHS.kubeletFlags}`,
      // At each start, rather than by editing fstab: it covers swap from any source, and `down` has nothing to undo.
      ExecStartPre: isSwapDisabled ? ["/usr/bin/env swapoff --all"] : [],
      ExecStart: `${PATHS.bin}/kubelet ${kubeconfigs} --config=${PATHS.kubeletConfig} $KUBELET_KUBEADM_ARGS`,
      Restart: "always",
      RestartSec: "2",
    },
    Install: { WantedBy: "multi-user.target" },
  });
}

function formatFlags(values: Record<string, unknown>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

function buildFlagsFile(spec: Spec, node: ClusterNode, userFlagValues: Settings): string {
  const values = {
    "hostname-override": node.name,
    "node-ip": node.facts.addresses.join(","),
    ...(spec.kubernetes.cloudProvider === "external" && { "cloud-provider": "external" }),
    ...userFlagValues,
  };
  // systemd unquotes twice: when it reads the file, and when it splits the variable into words.
  const quoteValue = (text: string): string => `"${text.replace(/["\\$`]/g, "\\$&")}"`;
  const words = formatFlags(values);
  return `KUBELET_KUBEADM_ARGS=${quoteValue(words.map((word) => (/[\s"'\\]/.test(word) ? quoteValue(word) : word)).join(" "))}\n`;
}
