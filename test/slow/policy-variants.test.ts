/** Enforcement must not depend on how nodes are joined, or on kube-proxy's mode. */
import { describe } from "vitest";
import { testDocumentedCases } from "../lab/policy/semantics.ts";
import { testServices } from "../lab/policy/services.ts";
import { useShopFixture } from "../lab/policy/shop.ts";

describe.each([
  ["host-gw", "nftables"],
  ["wireguard", "iptables"],
] as const)("on %s", (backend, kubeProxy) => {
  const fixture = useShopFixture({ backend, kubeProxy });
  testDocumentedCases(fixture);
  testServices(fixture, kubeProxy);
});
