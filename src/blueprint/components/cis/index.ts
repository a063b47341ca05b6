import type { V1PolicyRule } from "@kubernetes/client-node";
import type { KubeObject } from "../../../util/kube-object.ts";
import { buildRoleAndBinding, buildServiceAccount, SYSTEM_NAMESPACE, toAccountSubject } from "../../objects.ts";
import type { Component, Context } from "../../types.ts";
import { AGENT_ACCOUNTS } from "../agent.ts";
import { buildApiServerFiles } from "./api-server.ts";
import { buildExternalServicePolicy } from "./external-services.ts";
import { buildHostPolicyConfig, buildNetworkPolicies } from "./policies.ts";
import { buildRelayPart } from "./relay.ts";
import { AUDIT_DIRECTORY, isCis, KERNEL_DEFAULTS } from "./settings.ts";

const BUILT_IN_NAMESPACES = ["default", "kube-public", "kube-node-lease", SYSTEM_NAMESPACE];

function buildRbacObjects(context: Context): KubeObject[] {
  const agents = [toAccountSubject(AGENT_ACCOUNTS.controlPlane)];
  const buildResourceRules = (group: string, resource: string, name: string, ...verbs: string[]): V1PolicyRule[] => [
    { apiGroups: [group], resources: [resource], resourceNames: [name], verbs },
  ];
  const { name = "", namespaces = [] } = buildHostPolicyConfig(context) ?? {};
  return [
    ...buildRoleAndBinding(
      "hawser:default-accounts",
      buildResourceRules("", "serviceaccounts", "default", "list", "watch", "patch"),
      agents,
    ),
    ...namespaces.flatMap((namespace) =>
      buildRoleAndBinding(
        "hawser-host-policy",
        buildResourceRules("networking.k8s.io", "networkpolicies", name, "get", "patch"),
        agents,
        namespace,
      ),
    ),
  ];
}

/** `profile: cis`. Its kubelet and kubeadm settings are in settings.ts. */
export const cis: Component = {
  objects(context) {
    if (!isCis(context.spec)) return [];
    return [
      ...buildNetworkPolicies(context),
      ...buildExternalServicePolicy(context),
      ...BUILT_IN_NAMESPACES.map((namespace) => ({
        ...buildServiceAccount("default", namespace),
        automountServiceAccountToken: false,
      })),
      ...buildRbacObjects(context),
    ];
  },

  host(context, node) {
    if (!isCis(context.spec)) return {};
    const relay = buildRelayPart(context, node);
    if (!node.controlPlane) return { ...relay, sysctls: KERNEL_DEFAULTS };
    return {
      sysctls: KERNEL_DEFAULTS,
      files: buildApiServerFiles(),
      controllers: {
        ...relay.controllers,
        hostPolicy: buildHostPolicyConfig(context),
        defaultAccounts: { except: BUILT_IN_NAMESPACES },
      },
      cleanupTargets: { ...relay.cleanupTargets, paths: [AUDIT_DIRECTORY] },
    };
  },
};
