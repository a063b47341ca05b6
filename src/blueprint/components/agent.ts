import type { AgentConfig } from "../../protocol/agent-config.ts";
import { PATHS, UNITS } from "../../protocol/paths.ts";
import { toJson, toUnit } from "../../util/formats.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { DECLARED_ADDRESSES } from "../node-info.ts";
import {
  buildAdmissionPolicy,
  buildReadRule,
  buildRoleAndBinding,
  buildServiceAccount,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../objects.ts";
import type { Component, HostFile } from "../types.ts";

/** Control planes have a separate service account, for the cluster-wide controllers. */
export const AGENT_ACCOUNTS = { worker: "hawser-agent", controlPlane: "hawser-agent-control-plane" };
export const ALL_AGENTS = Object.values(AGENT_ACCOUNTS).map((name) => toAccountSubject(name));

const restarts = [UNITS.agent];

/** These flags set no heap limit. Without them, V8's heap grows to several times the live data on a large cluster. */
const HEAP_FLAGS = "--max-semi-space-size=8 --heap-growing-percent=30";

const unit = toUnit({
  Unit: {
    Description: "Hawser agent",
    Wants: "network-online.target",
    After: "network-online.target",
    Before: UNITS.kubelet,
    StartLimitIntervalSec: "0",
  },
  Service: {
    ExecStart: `${PATHS.node} ${HEAP_FLAGS} ${PATHS.agent} run`,
    Restart: "always",
    RestartSec: "1",
    UMask: "0077",
  },
  Install: { WantedBy: "multi-user.target" },
});

/** The agent's credential is a service account token that is bound to its Node, so deleting the Node revokes it. */
export const agent: Component = {
  host: () => ({
    files: [{ path: `${PATHS.units}/${UNITS.agent}`, content: unit, early: true, restarts, startsPods: true }],
    units: [UNITS.agent],
  }),

  objects: () => [
    ...buildTokenRenewalPolicy(),
    ...buildDeclaredAddressPolicy(),
    ...Object.values(AGENT_ACCOUNTS).flatMap((name) => {
      const renewalRule = {
        apiGroups: [""],
        resources: ["serviceaccounts/token"],
        resourceNames: [name],
        verbs: ["create"],
      };
      return [
        buildServiceAccount(name),
        ...buildRoleAndBinding(name, [renewalRule], [toAccountSubject(name)], SYSTEM_NAMESPACE),
      ];
    }),
    ...buildRoleAndBinding("hawser:agent", [buildReadRule("", "nodes")], ALL_AGENTS),
  ],
};

export function buildAgentFiles(config: AgentConfig): HostFile[] {
  return [{ path: PATHS.agentConfig, content: toJson(config), restarts, startsPods: true }];
}

/** Without this an agent could renew into a token that is bound to another node, or to none. */
function buildTokenRenewalPolicy(): KubeObject[] {
  const users = Object.values(AGENT_ACCOUNTS).map((name) => `system:serviceaccount:${SYSTEM_NAMESPACE}:${name}`);
  const ownNode = "request.userInfo.extra['authentication.kubernetes.io/node-name'][0]";
  const boundObjectRef = "object.spec.boundObjectRef";
  return buildAdmissionPolicy("hawser-agent-token", {
    operations: ["CREATE"],
    resources: ["serviceaccounts/token"],
    when: `request.userInfo.username in ${JSON.stringify(users)}`,
    require: `has(${boundObjectRef}) && ${boundObjectRef}.kind == 'Node' && ${boundObjectRef}.name == ${ownNode}`,
    message: "an agent's token must be bound to its own node",
  });
}

/** Agents trust the declared addresses, and a kubelet may otherwise write any annotation on its Node. */
function buildDeclaredAddressPolicy(): KubeObject[] {
  const formatAddressExpression = (node: string): string =>
    `${node}.metadata.?annotations[?'${DECLARED_ADDRESSES}'].orValue('')`;
  return buildAdmissionPolicy("hawser-node-addresses", {
    operations: ["CREATE", "UPDATE"],
    resources: ["nodes", "nodes/status"],
    when: "'system:nodes' in request.userInfo.groups",
    require: `${formatAddressExpression("object")} == (oldObject == null ? '' : ${formatAddressExpression("oldObject")})`,
    message: `a kubelet may not set ${DECLARED_ADDRESSES}`,
  });
}
