import { isWindows } from "../../../spec/fields/nodes.ts";
import { hasFloatingIpv4 } from "../../../spec/floating-addresses.ts";
import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";
import { canFailClosed, FAIL_CLOSED_MIN_VERSION } from "./policy-engine.ts";

export function* checkFlannel(spec: Spec): Iterable<Issue> {
  const { network, nodes } = spec;
  if (!network.flannel) return;
  const { archTags, image, networkPolicy } = network.flannel;
  const path = ["network", "flannel"];
  if (archTags.length > 0 && (!image || image.includes("@"))) {
    yield {
      path: [...path, "archTags"],
      message: image ? "a digest names one image, whatever its tag" : "the default image serves every architecture",
      fix: "Remove archTags, or name an image by its tag alone.",
      uses: [[...path, "image"]],
    };
  }
  if (networkPolicy && nodes.some(isWindows)) {
    const message = "with flannel, NetworkPolicy is not enforced for pods on Windows";
    yield { severity: "warning", path: ["network", "plugin"], message, fix: "Use calico if you need it there." };
  }
  if (networkPolicy && !canFailClosed(spec)) {
    yield {
      severity: "warning",
      path: network.flannel.policyImage ? [...path, "policyImage"] : ["versions", "kubeNetworkPolicies"],
      message: `kube-network-policies fails open unless its tag is ${FAIL_CLOSED_MIN_VERSION} or later`,
      fix: "Use a later release, so that NetworkPolicy stays enforced if its pod crashes.",
    };
  }
  yield* checkFlanneld(spec);
}

/** Rules for every plugin that runs flanneld. */
export function* checkFlanneld(spec: Spec): Iterable<Issue> {
  const { backend, port, podCidrs, vni = 0 } = spec.network;
  if (podCidrs.length > 1 && podCidrs[0]?.includes(":") && hasFloatingIpv4(spec)) {
    yield {
      path: ["network", "podCidrs"],
      message: "with IPv6 first, flanneld could take a floating IPv4 address for the node's own",
      fix: "Use only IPv6 in kubernetes.virtualIp and loadBalancer.addresses, or create the cluster with IPv4 first.",
    };
  }
  // The link is named flannel-v6.VNI, in at most 15 characters.
  if (podCidrs.some((cidr) => cidr.includes(":")) && vni > 9999) {
    const message = `with IPv6, flannel cannot name a link for VNI ${vni}`;
    yield { path: ["network", "vni"], message, fix: "Use 9999 or less." };
  }
  if (backend === "vxlan" && vni > 9_999_999) {
    yield {
      path: ["network", "vni"],
      message: `flannel cannot name a link for VNI ${vni}`,
      fix: "Use seven digits or fewer.",
    };
  }
  if (backend === "wireguard" && port === 65535) {
    yield {
      path: ["network", "port"],
      message: "WireGuard for IPv6 uses port + 1, which exceeds 65535",
      fix: "Use a lower one.",
    };
  }
}
