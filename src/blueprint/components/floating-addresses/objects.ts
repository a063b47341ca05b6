import { uniq } from "es-toolkit";
import { type AddressPool, FLOATING } from "../../../protocol/floating-addresses.ts";
import { canHoldServiceAddresses, isFloatingAddress, listReservedAddresses } from "../../../spec/floating-addresses.ts";
import type { Spec } from "../../../spec/index.ts";
import { parseAddressRange, toCidrs } from "../../../util/address.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import {
  buildAdmissionPolicy,
  buildConfigMap,
  buildReadRule,
  buildRoleAndBinding,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../../objects.ts";
import type { Context } from "../../types.ts";
import { AGENT_ACCOUNTS, ALL_AGENTS } from "../agent.ts";

export function listPoolCidrs({ loadBalancer }: Spec): string[] {
  return loadBalancer.addresses.map(parseAddressRange).flatMap(toCidrs);
}

/** The inverse of the ConfigMap's data. */
export function parsePool({ data }: { data?: Record<string, string> }): AddressPool {
  const parseList = (text = ""): string[] => text.split(",").filter(Boolean);
  return { addresses: parseList(data?.addresses), excluded: parseList(data?.excluded) };
}

/** The pool is in a ConfigMap, so that all agents switch to a new one together, and none restarts. */
export function buildLoadBalancerObjects({ spec, nodes }: Context): KubeObject[] {
  const networks = nodes
    .filter((node) => canHoldServiceAddresses(spec, node))
    .flatMap(({ facts }) => facts.link.networks);
  const excluded = listReservedAddresses(uniq(networks).sort()).filter((address) => isFloatingAddress(spec, address));
  const { name } = FLOATING;
  const allocators = [toAccountSubject(AGENT_ACCOUNTS.controlPlane)];
  const readRules = [buildReadRule("", "services"), buildReadRule("discovery.k8s.io", "endpointslices")];
  const poolRule = { ...buildReadRule("", "configmaps"), resourceNames: [name] };
  const statusRule = { apiGroups: [""], resources: ["services/status"], verbs: ["patch"] };
  const leaseRule = {
    apiGroups: ["coordination.k8s.io"],
    resources: ["leases"],
    resourceNames: [name],
    verbs: ["get", "patch"],
  };
  return [
    buildConfigMap(name, { addresses: spec.loadBalancer.addresses.join(","), excluded: excluded.join(",") }),
    { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: { name, namespace: SYSTEM_NAMESPACE } },
    ...buildStatusPolicy(spec),
    ...buildRoleAndBinding("hawser:load-balancer", readRules, ALL_AGENTS),
    ...buildRoleAndBinding("hawser:load-balancer", [poolRule], ALL_AGENTS, SYSTEM_NAMESPACE),
    ...buildRoleAndBinding("hawser:address-allocator", [statusRule], allocators),
    ...buildRoleAndBinding("hawser:address-allocator", [leaseRule], allocators, SYSTEM_NAMESPACE),
  ];
}

/** kube-proxy diverts all traffic for an address in a Service's status, and the subresource can also change metadata. */
function buildStatusPolicy(spec: Spec): KubeObject[] {
  const isInPool = `${JSON.stringify(listPoolCidrs(spec))}.exists(range, cidr(range).containsIP(entry.ip))`;
  const isUnchanged = (field: string): string => `object.metadata.?${field} == oldObject.metadata.?${field}`;
  return buildAdmissionPolicy("hawser-service-addresses", {
    operations: ["UPDATE"],
    resources: ["services/status"],
    when: `request.userInfo.username == 'system:serviceaccount:${SYSTEM_NAMESPACE}:${AGENT_ACCOUNTS.controlPlane}'`,
    require: [
      "object.spec.type == 'LoadBalancer'",
      `object.spec.?loadBalancerClass.orValue('${FLOATING.class}') == '${FLOATING.class}'`,
      `object.?status.?loadBalancer.?ingress.orValue([]).all(entry, has(entry.ip) && !has(entry.hostname) && ${isInPool})`,
      ...["labels", "annotations", "finalizers", "ownerReferences"].map(isUnchanged),
    ].join(" && "),
    message: "an agent may only give addresses of loadBalancer.addresses to a LoadBalancer Service of Hawser's class",
  });
}
