import { randomBytes } from "node:crypto";
import { stringify } from "yaml";
import { buildNestedOverrides } from "../../src/lab/cluster-file.ts";
import { LAB_IMAGES, type Lab, type LabHost } from "../../src/lab/index.ts";

export const KUBEADM_API = "kubeadm.k8s.io/v1beta4";
export const POD_CIDR = "10.244.0.0/16";

export interface Secrets {
  token: string;
  certificateKey: string;
}

export function generateSecrets(): Secrets {
  const generateHex = (bytes: number): string => randomBytes(bytes).toString("hex");
  return { token: `${generateHex(3)}.${generateHex(8)}`, certificateKey: generateHex(32) };
}

// The first control plane is the endpoint, so the baseline does not run the API balancer that Hawser starts.
const getEndpoint = (first: LabHost): string => `${first.ipv4}:6443`;

const nodeRegistration = { imagePullPolicy: "Never", ...buildNestedOverrides().kubeadm };

/** kubeadm's defaults, except for what the lab's hosts and images need. */
export function buildInitConfiguration(lab: Lab, first: LabHost, { token, certificateKey }: Secrets): string {
  const { kubelet, kubeProxy } = buildNestedOverrides();
  const documents = [
    {
      apiVersion: KUBEADM_API,
      kind: "InitConfiguration",
      bootstrapTokens: [{ token }],
      certificateKey,
      nodeRegistration,
    },
    {
      apiVersion: KUBEADM_API,
      kind: "ClusterConfiguration",
      kubernetesVersion: `v${lab.kubernetes}`,
      controlPlaneEndpoint: getEndpoint(first),
      networking: { podSubnet: POD_CIDR },
      etcd: { local: toImageMeta(LAB_IMAGES.etcd) },
      dns: toImageMeta(LAB_IMAGES.coredns),
    },
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", ...kubelet },
    { apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration", mode: "iptables", ...kubeProxy },
  ];
  return documents.map((document) => stringify(document)).join("---\n");
}

export function buildJoinConfiguration(host: LabHost, first: LabHost, secrets: Secrets, caHash: string): string {
  const bootstrapToken = { apiServerEndpoint: getEndpoint(first), token: secrets.token, caCertHashes: [caHash] };
  return stringify({
    apiVersion: KUBEADM_API,
    kind: "JoinConfiguration",
    discovery: { bootstrapToken },
    nodeRegistration,
    ...(host.role === "control-plane" && { controlPlane: { certificateKey: secrets.certificateKey } }),
  });
}

function toImageMeta(reference: string): object {
  return { imageRepository: reference.replace(/\/[^/]+$/, ""), imageTag: reference.replace(/^.*:/, "") };
}

/**
 * kubeadm's Corefile without the cache options that the lab's older CoreDNS rejects. It has no metrics either, or an
 * upgrade would take it for an old default and replace it.
 */
export const COREFILE = `.:53 {
  errors
  health {
    lameduck 5s
  }
  ready
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    pods insecure
    fallthrough in-addr.arpa ip6.arpa
    ttl 30
  }
  forward . /etc/resolv.conf
  cache 30
  loop
  reload
  loadbalance
}
`;
