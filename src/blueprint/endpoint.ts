import type { Spec } from "../spec/index.ts";
import { PORTS } from "../spec/ports.ts";
import { joinHostPort } from "../util/address.ts";

/** The node-local load balancer. */
export const LOCAL_ENDPOINT: string = joinHostPort("127.0.0.1", PORTS.balancer);

/** Returns the nodes' API endpoint: `kubernetes.endpoint`, or else the node-local load balancer. */
export function getApiEndpoint(spec: Spec): string {
  return spec.kubernetes.endpoint ?? LOCAL_ENDPOINT;
}

/** Builds a kubeconfig that references its credentials by file path. */
export function buildKubeconfig(spec: Spec, caPath: string, user: Record<string, string>): unknown {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      { name: spec.name, cluster: { server: `https://${getApiEndpoint(spec)}`, "certificate-authority": caPath } },
    ],
    users: [{ name: "default", user }],
    contexts: [{ name: "default", context: { cluster: spec.name, user: "default" } }],
    "current-context": "default",
  };
}
