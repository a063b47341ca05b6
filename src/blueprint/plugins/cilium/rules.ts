import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";
import { getFamily } from "../../../util/address.ts";

/** Chart values that other components must agree with, and the field that sets both. */
export const DERIVED_VALUES = {
  MTU: "network.mtu",
  routingMode: "network.backend",
  tunnelProtocol: "network.backend",
  tunnelPort: "network.port",
  kubeProxyReplacement: "network.cilium.kubeProxyReplacement",
  k8sServiceHost: "kubernetes.endpoint",
  k8sServicePort: "kubernetes.endpoint",
  "ipam.mode": "network.podCidrs",
  "ipv4.enabled": "network.podCidrs",
  "ipv6.enabled": "network.podCidrs",
  "eni.enabled": "network.backend",
  "encryption.enabled": "network.backend",
  "encryption.type": "network.backend",
};

export function* checkCilium({ network, overrides }: Spec): Iterable<Issue> {
  if (!network.cilium) return;
  const { values, subnetIds, kubeProxyReplacement } = network.cilium;
  const path = ["network", "cilium"];
  for (const [name, owner] of Object.entries(DERIVED_VALUES)) {
    const keys = name.split(".");
    if (keys.reduce<unknown>((value, key) => Object(value)[key], values) === undefined) continue;
    yield { path: [...path, "values", ...keys], message: `Hawser derives ${name}`, fix: `Set ${owner} instead.` };
  }
  const subnetIssue = { path: [...path, "subnetIds"], uses: [["network", "backend"]] };
  if (network.backend !== "eni" && subnetIds.length > 0) {
    yield {
      ...subnetIssue,
      message: `${network.backend} takes no addresses from a VPC`,
      fix: "Remove them, or use eni.",
    };
  }
  if (network.backend === "eni" && subnetIds.length === 0) {
    yield {
      ...subnetIssue,
      severity: "warning",
      message: "pods will share the nodes' subnets, where the host firewall does not know them as pods",
      fix: "Give pods subnets of their own, list them here, and set podCidrs to a range that covers them.",
    };
  }
  if (network.backend === "eni" && network.podCidrs.map(getFamily).includes(6)) {
    yield {
      path: ["network", "backend"],
      message: "Hawser sets eni up for IPv4 alone",
      fix: "Remove the IPv6 ranges.",
    };
  }
  if (kubeProxyReplacement && Object.keys(overrides.kubeProxy).length > 0) {
    const message = "Cilium replaces kube-proxy, so overrides.kubeProxy has no effect";
    yield { severity: "warning", path: ["overrides", "kubeProxy"], message, fix: "Remove them." };
  }
}
