/** These names are stable: scripts match on them, and docs/troubleshooting.md has a section for each. */
export const CAUSES = [
  "host-unreachable",
  "api-unreachable",
  "cloned-identity",
  "clock-skew",
  "range-overlap",
  "wrong-interface",
  "routing-rule",
  "port-in-use",
  "port-blocked",
  "mtu",
  "forwarding-off",
  "bridge-netfilter-off",
  "foreign-cni-config",
  "pod-not-started",
  "agent-down",
  "route-missing",
  "service-proxy-down",
  "dns",
  "ingress",
  "policy-not-enforced",
  "unexplained",
] as const;

export type Cause = (typeof CAUSES)[number];
