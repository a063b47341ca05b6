import type { V1PolicyRule } from "@kubernetes/client-node";
import type { KubeObject } from "../../../util/kube-object.ts";
import { buildReadRule, buildRoleAndBinding, buildServiceAccount, toAccountSubject } from "../../objects.ts";
import { NAMESPACE } from "./config.ts";

export const ACCOUNTS = { controller: "aci-containers-controller", host: "aci-containers-host-agent" };

const READ = ["get", "list", "watch"];
const WRITE = [...READ, "create", "update", "patch", "delete"];

interface Resource {
  kind: string;
  /** As API group and version. */
  api: string;
  scope: "Cluster" | "Namespaced";
  status?: true;
  controller?: string[];
  host?: string[];
}

const RESOURCES: Resource[] = [
  { kind: "SnatPolicy", api: "aci.snat/v1", scope: "Cluster", status: true, controller: WRITE, host: READ },
  { kind: "SnatGlobalInfo", api: "aci.snat/v1", scope: "Namespaced", controller: WRITE, host: READ },
  { kind: "SnatLocalInfo", api: "aci.snat/v1", scope: "Namespaced", host: WRITE },
  { kind: "NodeInfo", api: "aci.snat/v1", scope: "Namespaced", controller: WRITE, host: WRITE },
  { kind: "RdConfig", api: "aci.snat/v1", scope: "Namespaced", controller: WRITE, host: READ },
  { kind: "NodePodIF", api: "aci.aw/v1", scope: "Namespaced", controller: WRITE, host: WRITE },
  { kind: "NetworkPolicy", api: "aci.netpol/v1", scope: "Namespaced", controller: WRITE, host: READ },
  { kind: "DnsNetworkPolicy", api: "aci.dnsnetpol/v1beta", scope: "Namespaced", controller: WRITE },
  { kind: "QosPolicy", api: "aci.qos/v1", scope: "Namespaced", status: true, controller: WRITE, host: WRITE },
  { kind: "NetflowPolicy", api: "aci.netflow/v1alpha", scope: "Cluster", controller: [...READ, "update"] },
  { kind: "ErspanPolicy", api: "aci.erspan/v1alpha", scope: "Cluster", controller: [...READ, "update"] },
  { kind: "EnableDropLog", api: "aci.droplog/v1alpha1", scope: "Cluster", host: READ },
  { kind: "PruneDropLog", api: "aci.droplog/v1alpha1", scope: "Cluster", host: READ },
  { kind: "AciContainersOperator", api: "aci.ctrl/v1alpha1", scope: "Namespaced", status: true },
  { kind: "AccProvisionInput", api: "aci.ctrl/v1alpha1", scope: "Namespaced", status: true },
  { kind: "HostprotPol", api: "aci.hpp/v1", scope: "Namespaced", status: true, controller: WRITE, host: READ },
  {
    kind: "HostprotRemoteIpContainer",
    api: "aci.hpp/v1",
    scope: "Namespaced",
    status: true,
    controller: WRITE,
    host: READ,
  },
];

const toPluralName = (kind: string): string => `${kind.toLowerCase().replace(/y$/, "ie")}s`;

/** With open schemas: the controller validates the objects. */
export function buildDefinitions(): KubeObject[] {
  return RESOURCES.map(({ kind, api, scope, status }) => {
    const [group, name] = api.split("/");
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const version = { name, served: true, storage: true, schema, ...(status && { subresources: { status: {} } }) };
    return {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${toPluralName(kind)}.${group}` },
      spec: { group, scope, names: { kind, plural: toPluralName(kind) }, versions: [version] },
    };
  });
}

const buildRule = (group: string, resources: string[], verbs: string[]): V1PolicyRule => ({
  apiGroups: [group],
  resources,
  verbs,
});

export function buildAccounts(): KubeObject[] {
  const core = ["nodes", "namespaces", "pods", "endpoints", "services", "replicationcontrollers"];
  const shared = [
    buildReadRule("networking.k8s.io", "networkpolicies"),
    buildReadRule("discovery.k8s.io", "endpointslices"),
    buildReadRule("apiextensions.k8s.io", "customresourcedefinitions"),
  ];
  const rules = {
    controller: [
      buildRule("", [...core, "events", "serviceaccounts", "configmaps"], WRITE),
      buildRule("", ["services/status"], ["update"]),
      buildRule("apps", ["deployments", "replicasets", "daemonsets", "statefulsets"], WRITE),
      buildRule("aci.snat", ["snatpolicies/status", "snatpolicies/finalizers"], WRITE),
    ],
    host: [
      buildRule("", core, [...READ, "update"]),
      buildRule("", ["events"], ["create", "patch"]),
      buildReadRule("apps", "deployments", "replicasets"),
    ],
  };
  return (["controller", "host"] as const).flatMap((role) => {
    const name = ACCOUNTS[role];
    const customResourceRules = RESOURCES.flatMap(({ kind, api, [role]: verbs }) =>
      verbs ? [buildRule(api.replace(/\/.*/, ""), [toPluralName(kind)], verbs)] : [],
    );
    return [
      buildServiceAccount(name, NAMESPACE),
      ...buildRoleAndBinding(
        name,
        [...rules[role], ...shared, ...customResourceRules],
        [toAccountSubject(name, NAMESPACE)],
      ),
    ];
  });
}
