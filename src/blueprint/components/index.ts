import type { Spec } from "../../spec/index.ts";
import { getPlugin } from "../plugins/index.ts";
import type { Component } from "../types.ts";
import { windows } from "../windows/index.ts";
import { addons } from "./addons.ts";
import { agent } from "./agent.ts";
import { balancer } from "./balancer.ts";
import { cis } from "./cis/index.ts";
import { containerRuntime } from "./container-runtime.ts";
import { controlPlane } from "./control-plane.ts";
import { dns } from "./dns.ts";
import { firewall } from "./firewall.ts";
import { floatingAddresses } from "./floating-addresses/index.ts";
import { forwarding } from "./forwarding.ts";
import { gateway } from "./ingress/gateway.ts";
import { ingress } from "./ingress/index.ts";
import { joinedNodes } from "./joined-nodes.ts";
import { kubeProxy } from "./kube-proxy.ts";
import { kubelet } from "./kubelet.ts";
import { localPath } from "./local-path.ts";
import { metricsServer } from "./metrics-server.ts";
import { oidc } from "./oidc.ts";
import { servingCertificates } from "./serving-certificates.ts";
import { snapshots } from "./snapshots.ts";
import { system } from "./system.ts";

/** Units start in this order: the agent comes before the kubelet, so that the network is ready before any pod. */
export function listComponents(spec: Spec): Component[] {
  const plugin = getPlugin(spec);
  // NodePorts exist regardless of which component serves them.
  const proxy = plugin.traits(spec).replacesKubeProxy ? { flows: kubeProxy.flows } : kubeProxy;
  return [
    system,
    containerRuntime,
    agent,
    kubelet,
    balancer,
    controlPlane,
    oidc,
    snapshots,
    plugin,
    proxy,
    dns,
    servingCertificates,
    ingress,
    gateway,
    metricsServer,
    localPath,
    floatingAddresses,
    cis,
    firewall,
    forwarding,
    joinedNodes,
    windows,
    addons,
  ];
}
