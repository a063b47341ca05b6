import { uniq } from "es-toolkit";
import {
  getHostArtifact,
  getKubernetesBinary,
  getKubernetesImage,
  getKubernetesRepository,
  getPinnedImage,
} from "../../artifacts/catalog.ts";
import { createPortFlow } from "../../firewall/flow.ts";
import { CONTROL_PLANE, PATHS } from "../../protocol/paths.ts";
import type { Spec } from "../../spec/index.ts";
import { applyOverrides } from "../../spec/node-settings.ts";
import { hasSecretReferences, type SecretResolver } from "../../spec/override-secrets.ts";
import { PORTS } from "../../spec/ports.ts";
import { getFamily } from "../../util/address.ts";
import { toYaml } from "../../util/formats.ts";
import type { Settings } from "../../util/merge.ts";
import { getApiEndpoint } from "../endpoint.ts";
import { toKubeadmArgs } from "../merge.ts";
import { buildClusterRoleBinding } from "../objects.ts";
import type { ClusterNode, Component } from "../types.ts";
import { hardenControlPlane } from "./cis/settings.ts";
import { buildKubeletConfiguration, CRI_ENDPOINT } from "./kubelet.ts";
import { withOidc } from "./oidc.ts";

const KUBEADM = "kubeadm.k8s.io/v1beta4";
const EXECUTABLES = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/** etcd, the API server, the controller manager and the scheduler, as input for kubeadm. */
export const controlPlane: Component = {
  flows: () => [
    createPortFlow("tcp", PORTS.api, {
      name: "api",
      from: ["nodes", "pods", "operator"],
      to: "control-planes",
      why: "the Kubernetes API",
    }),
    createPortFlow("tcp", PORTS.etcdClient, {
      name: "etcd-client",
      from: ["control-planes"],
      to: "control-planes",
      why: "etcd membership and health",
    }),
    createPortFlow("tcp", PORTS.etcdPeer, {
      name: "etcd-peer",
      from: ["control-planes"],
      to: "control-planes",
      why: "etcd replication",
    }),
  ],

  objects: () => [
    buildClusterRoleBinding("kubeadm:cluster-admins", "cluster-admin", [
      { kind: "Group", name: "kubeadm:cluster-admins" },
    ]),
    // Recent kubeadm puts this certificate in no group. Without a grant, logs and exec would fail during an upgrade.
    buildClusterRoleBinding("hawser:kubelet-client", "system:kubelet-api-admin", [
      { kind: "User", name: "kube-apiserver-kubelet-client" },
    ]),
  ],

  host({ spec, facts }, node) {
    if (!node.controlPlane) return {};
    const { arch } = node.facts;
    const content = toYaml(buildInitConfiguration(spec, node), buildClusterConfiguration(spec, facts.secret));
    return {
      artifacts: [getKubernetesBinary(spec, "kubectl", arch), getHostArtifact(spec, "etcd", arch)],
      images: [getPinnedImage(spec, "etcd"), ...EXECUTABLES.map((executable) => getKubernetesImage(spec, executable))],
      files: [
        {
          path: PATHS.kubeadmConfig,
          content,
          mode: 0o600,
          secret: hasSecretReferences(spec.overrides.kubeadm),
          early: true,
          restarts: [CONTROL_PLANE],
        },
        {
          path: PATHS.sharedKubeletConfig,
          content: toYaml(buildKubeletConfiguration(spec, facts.secret)),
          mode: 0o600,
          secret: hasSecretReferences(spec.overrides.kubelet),
        },
      ],
      cleanupTargets: { paths: [PATHS.etcd] },
    };
  },
};

function buildInitConfiguration(spec: Spec, node: ClusterNode): Settings {
  return {
    apiVersion: KUBEADM,
    kind: "InitConfiguration",
    localAPIEndpoint: { advertiseAddress: node.primaryAddress, bindPort: PORTS.api },
    nodeRegistration: {
      name: node.name,
      criSocket: CRI_ENDPOINT,
      imagePullPolicy: "Never",
      ignorePreflightErrors: spec.overrides.kubeadm.ignorePreflightErrors,
    },
    // kubeadm always creates a token. Hawser uses none, so this one has no permissions and expires after 1 s.
    bootstrapTokens: [{ ttl: "1s", groups: ["system:bootstrappers:none"] }],
  };
}

export function buildClusterConfiguration(spec: Spec, secret: SecretResolver): Settings {
  const { network, kubernetes } = spec;
  const [, etcdRepository, etcdTag] = /^(.*)\/etcd:(.*)$/.exec(getPinnedImage(spec, "etcd")) ?? [];
  const cloud: Record<string, string> = kubernetes.cloudProvider === "external" ? { "cloud-provider": "external" } : {};
  const nodeMasks = network.podCidrs.map((cidr, index) => [
    `node-cidr-mask-size-ipv${getFamily(cidr)}`,
    network.nodePrefix[index],
  ]);
  const defaults = {
    apiVersion: KUBEADM,
    kind: "ClusterConfiguration",
    clusterName: spec.name,
    kubernetesVersion: `v${kubernetes.version}`,
    controlPlaneEndpoint: getApiEndpoint(spec),
    imageRepository: getKubernetesRepository(spec),
    encryptionAlgorithm: "ECDSA-P256",
    networking: {
      dnsDomain: spec.dns.domain,
      podSubnet: network.podCidrs.join(","),
      serviceSubnet: network.serviceCidrs.join(","),
    },
    dns: { disabled: true },
    etcd: { local: { imageRepository: etcdRepository, imageTag: etcdTag, dataDir: PATHS.etcd } },
    apiServer: {
      certSANs: uniq([
        "localhost",
        "127.0.0.1",
        "::1",
        ...kubernetes.sans,
        ...(kubernetes.virtualIp ? [kubernetes.virtualIp] : []),
      ]),
      extraArgs: toKubeadmArgs({
        "encryption-provider-config": PATHS.encryption,
        "service-node-port-range": network.nodePortRange,
        // The API server then exits once in-flight requests complete, instead of being killed with watches open.
        "shutdown-send-retry-after": "true",
      }),
    },
    controllerManager: {
      // At the default rate of 20 requests a second, starting the controllers takes seconds.
      extraArgs: toKubeadmArgs({
        "kube-api-qps": 100,
        "kube-api-burst": 200,
        ...Object.fromEntries(nodeMasks),
        ...cloud,
      }),
    },
  };
  const configuration = withOidc(spec, hardenControlPlane(spec, defaults));
  return applyOverrides(configuration, [spec.overrides.kubeadm.clusterConfiguration], secret);
}
