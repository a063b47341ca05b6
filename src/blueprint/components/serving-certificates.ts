import type { Spec } from "../../spec/index.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { DECLARED_ADDRESSES } from "../node-info.ts";
import { buildAdmissionPolicy, buildReadRule, buildRoleAndBinding, toAccountSubject } from "../objects.ts";
import type { Component } from "../types.ts";
import { AGENT_ACCOUNTS } from "./agent.ts";

export const SERVING_SIGNER = "kubernetes.io/kubelet-serving";

const GROUP = "certificates.k8s.io";
const hasCloudProvider = ({ kubernetes }: Spec): boolean => kubernetes.cloudProvider === "external";

/** Kubernetes signs a kubelet's serving certificate, but an external approver must validate its SANs. */
export const servingCertificates: Component = {
  host: ({ spec }, node) =>
    node.controlPlane ? { controllers: { servingCertificates: { cloudAddresses: hasCloudProvider(spec) } } } : {},

  objects({ spec }) {
    const rules = [
      buildReadRule(GROUP, "certificatesigningrequests"),
      { apiGroups: [GROUP], resources: ["certificatesigningrequests/approval"], verbs: ["patch"] },
      { apiGroups: [GROUP], resources: ["signers"], resourceNames: [SERVING_SIGNER], verbs: ["approve"] },
    ];
    return [
      ...buildRoleAndBinding("hawser:serving-certificates", rules, [toAccountSubject(AGENT_ACCOUNTS.controlPlane)]),
      ...(hasCloudProvider(spec) ? buildReportedAddressPolicy() : []),
    ];
  },
};

/** A kubelet requests every address that the cloud provider assigned to its Node, and must not add arbitrary ones. */
function buildReportedAddressPolicy(): KubeObject[] {
  const formatAddressExpression = (node: string): string => `${node}.?status.?addresses.orValue([])`;
  const allowed = [
    "own.address == object.metadata.name",
    `own.address in object.metadata.annotations['${DECLARED_ADDRESSES}'].split(',')`,
    `${formatAddressExpression("oldObject")}.exists(old, old.address == own.address)`,
  ];
  return buildAdmissionPolicy("hawser-node-reported-addresses", {
    operations: ["UPDATE"],
    resources: ["nodes/status"],
    when: `'system:nodes' in request.userInfo.groups && oldObject.metadata.?annotations[?'${DECLARED_ADDRESSES}'].hasValue()`,
    require: `${formatAddressExpression("object")}.all(own, ${allowed.join(" || ")})`,
    message: "a kubelet may report only its name, its declared addresses and those that the cloud gave it",
  });
}
