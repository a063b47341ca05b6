import { getPinnedImage } from "../../../artifacts/catalog.ts";
import type { Spec } from "../../../spec/index.ts";
import { requireSettings } from "../parts.ts";

/** `arch` matters only where tags are by architecture. */
export function getFlannelImages(spec: Spec, arch?: string): Record<"flannel" | "cni" | "policy", string> {
  const { image, cniImage, policyImage, archTags } = requireSettings(spec.network.flannel);
  const flannel = image ?? getPinnedImage(spec, "flannel");
  return {
    flannel: arch && archTags.length > 0 ? `${flannel}-${arch}` : flannel,
    cni: cniImage ?? getPinnedImage(spec, "flannelCni"),
    policy: policyImage ?? getPinnedImage(spec, "kubeNetworkPolicies"),
  };
}
