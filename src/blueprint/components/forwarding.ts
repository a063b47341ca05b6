import { usesVpcPodAddresses } from "../../firewall/flow.ts";
import type { Component } from "../types.ts";

export const FORWARD_CHAIN = "HAWSER-FORWARD";

/** Docker sets the policy of iptables' FORWARD chain to DROP, which no rule in another table can override. */
export const forwarding: Component = {
  // VPC ranges contain other hosts too, so Hawser must not allow forwarding for them.
  host: ({ spec }) =>
    usesVpcPodAddresses(spec)
      ? {}
      : {
          controllers: { forwarding: { podCidrs: spec.network.podCidrs } },
          cleanupTargets: { chains: [FORWARD_CHAIN] },
        },
};
