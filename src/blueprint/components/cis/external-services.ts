/**
 * kube-proxy masquerades the client of a NodePort, a load balancer or an external IP as the node. Where a policy allows
 * the nodes and the agent cannot choose another source address, such a Service would open its pods to every client.
 */
import type { V1Service } from "@kubernetes/client-node";
import type { KubeObject } from "../../../util/kube-object.ts";
import { buildAdmissionPolicy, SYSTEM_NAMESPACE } from "../../objects.ts";
import type { Context } from "../../types.ts";
import { NAME as INGRESS_NAME } from "../ingress/traefik.ts";
import { listHostAllowedNamespaces } from "./policies.ts";
import { canRelay } from "./relay.ts";
import { isCis } from "./settings.ts";

export const EXTERNAL_SERVICE_POLICY = "hawser-external-services";
/** With the value "true", a Service accepts that its ports are not isolated. */
export const ANY_CLIENT_ANNOTATION = "hawser.io/allow-any-client";

const EXTERNAL_TYPES = ["NodePort", "LoadBalancer"];

export function listGuardedNamespaces(context: Pick<Context, "spec" | "network">): string[] {
  return isCis(context.spec) && !canRelay(context.network) ? listHostAllowedNamespaces(context) : [];
}

/** The rule of `buildExternalServicePolicy`, for the Services that predate it. */
export function isForbiddenService({ metadata = {}, spec = {} }: V1Service): boolean {
  const isExternal = EXTERNAL_TYPES.includes(spec.type ?? "") || Boolean(spec.externalIPs?.length);
  const isIngress = metadata.namespace === SYSTEM_NAMESPACE && metadata.name === INGRESS_NAME;
  return isExternal && !isIngress && metadata.annotations?.[ANY_CLIENT_ANNOTATION] !== "true";
}

export function buildExternalServicePolicy(context: Context): KubeObject[] {
  const namespaces = listGuardedNamespaces(context);
  if (namespaces.length === 0) return [];
  // The ingress controller's ports already accept every client.
  const isIngress = `request.namespace == '${SYSTEM_NAMESPACE}' && object.metadata.?name.orValue('') == '${INGRESS_NAME}'`;
  // Otherwise its finalizers could not be removed.
  const isTerminating = "has(object.metadata.deletionTimestamp)";
  const isInternal = `!(object.spec.type in ${JSON.stringify(EXTERNAL_TYPES)}) && size(object.spec.?externalIPs.orValue([])) == 0`;
  return buildAdmissionPolicy(EXTERNAL_SERVICE_POLICY, {
    operations: ["CREATE", "UPDATE"],
    resources: ["services"],
    when: `request.namespace in ${JSON.stringify(namespaces)} && !(${isIngress}) && !${isTerminating}`,
    require: `(${isInternal}) || object.metadata.?annotations[?'${ANY_CLIENT_ANNOTATION}'].orValue('') == 'true'`,
    message: `with profile cis and plugin ${context.spec.network.plugin}, a NodePort, LoadBalancer or externalIPs Service in this namespace bypasses NetworkPolicy. Use ClusterIP or another namespace, or set the annotation ${ANY_CLIENT_ANNOTATION}=true`,
  });
}
