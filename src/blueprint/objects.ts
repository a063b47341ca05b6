import type { V1PodSpec, V1PolicyRule, V1SecurityContext } from "@kubernetes/client-node";
import { computeSha256 } from "../util/checksum.ts";
import type { KubeObject, ObjectRef } from "../util/kube-object.ts";

export const SYSTEM_NAMESPACE = "kube-system";
export { CONTROL_PLANE_ROLE } from "../spec/labels.ts";

export const MANAGED_LABEL = "hawser.io/managed";
/** Labels the namespace and pods of a `check`. They outlive it briefly, and do not block a drain. */
export const CHECK_LABEL = "hawser.io/check";
/** An annotation that names the one field of `spec` which an agent writes. `render` shows it; `up` ignores it. */
export const AGENT_FIELD = "hawser.io/kept-by-agent";
/** A digest of the desired object. It detects a removed field, which a comparison with the live object cannot. */
export const DIGEST_ANNOTATION = "hawser.io/applied";
export const LINUX = { "kubernetes.io/os": "linux" };

/** For a pod that watches the API with client-go, which by default takes 45 s to detect a failed control plane. */
export const QUICK_FAILOVER = [
  { name: "HTTP2_READ_IDLE_TIMEOUT_SECONDS", value: "2" },
  { name: "HTTP2_PING_TIMEOUT_SECONDS", value: "5" },
];

const RBAC = "rbac.authorization.k8s.io";

export function toObjectRef({ apiVersion, kind, metadata: { name, namespace } }: ObjectRef): ObjectRef {
  return { apiVersion, kind, metadata: namespace ? { name, namespace } : { name } };
}

/** Returns a human-readable key that identifies an object regardless of its API version. */
export function getObjectKey({ apiVersion, kind, metadata: { name, namespace } }: ObjectRef): string {
  const group = apiVersion.includes("/") ? `.${apiVersion.split("/")[0]}` : "";
  return `${kind}${group}/${namespace ? `${namespace}/` : ""}${name}`;
}

/** Annotations that make a pod restart when the configuration that it mounts changes. */
export function buildRestartAnnotations(configuration: string): Record<string, string> {
  return { "hawser.io/config": computeSha256(configuration).slice(0, 16) };
}

export function buildConfigMap(name: string, data: Record<string, string>, namespace = SYSTEM_NAMESPACE): KubeObject {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace }, data };
}

export function buildServiceAccount(name: string, namespace = SYSTEM_NAMESPACE): KubeObject {
  return { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } };
}

export interface Subject {
  kind: "ServiceAccount" | "Group" | "User";
  name: string;
  namespace?: string;
}

export function toAccountSubject(name: string, namespace = SYSTEM_NAMESPACE): Subject {
  return { kind: "ServiceAccount", name, namespace };
}

/** Binds a role: in `namespace`, or else in the whole cluster. */
export function buildClusterRoleBinding(
  name: string,
  role: string,
  subjects: Subject[],
  namespace?: string,
): KubeObject {
  const kind = namespace ? "Role" : "ClusterRole";
  return {
    apiVersion: `${RBAC}/v1`,
    kind: `${kind}Binding`,
    metadata: { name, ...(namespace && { namespace }) },
    roleRef: { apiGroup: RBAC, kind, name: role },
    subjects,
  };
}

/** A role and its binding, under one name. */
export function buildRoleAndBinding(
  name: string,
  rules: V1PolicyRule[],
  subjects: Subject[],
  namespace?: string,
): KubeObject[] {
  const binding = buildClusterRoleBinding(name, name, subjects, namespace);
  return [
    { apiVersion: `${RBAC}/v1`, kind: namespace ? "Role" : "ClusterRole", metadata: binding.metadata, rules },
    binding,
  ];
}

export function buildReadRule(apiGroup: string, ...resources: string[]): V1PolicyRule {
  return { apiGroups: [apiGroup], resources, verbs: ["get", "list", "watch"] };
}

/** A ConfigMap that kubelets can read immediately. Otherwise they back off until the API server links it to a pod. */
export function buildMountedConfigMap(name: string, data: Record<string, string>): KubeObject[] {
  const rule = { ...buildReadRule("", "configmaps"), resourceNames: [name, "kube-root-ca.crt"] };
  return [
    buildConfigMap(name, data),
    ...buildRoleAndBinding(`hawser:mount-${name}`, [rule], [{ kind: "Group", name: "system:nodes" }], SYSTEM_NAMESPACE),
  ];
}

/** Settings for a pod that every Linux node needs before it has a pod network. */
export function buildNodeDaemonPodSpec(serviceAccountName: string): Omit<V1PodSpec, "containers"> {
  return {
    serviceAccountName,
    priorityClassName: "system-node-critical",
    hostNetwork: true,
    nodeSelector: LINUX,
    tolerations: [{ operator: "Exists" }],
  };
}

/** Returns a container security context that satisfies the restricted Pod Security Standard. */
export function buildRestrictedContext(user: number, ...capabilities: string[]): V1SecurityContext {
  return {
    runAsNonRoot: true,
    runAsUser: user,
    runAsGroup: user,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    seccompProfile: { type: "RuntimeDefault" },
    capabilities: { drop: ["ALL"], ...(capabilities.length > 0 && { add: capabilities }) },
  };
}

interface AdmissionRule {
  operations: string[];
  /** Of the core API group. */
  resources: string[];
  /** CEL expressions: `when` matches requests, and `require` validates them. */
  when: string;
  require: string;
  message: string;
}

export function buildAdmissionPolicy(name: string, rule: AdmissionRule): KubeObject[] {
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name } };
  const { operations, resources, message } = rule;
  const spec = {
    failurePolicy: "Fail",
    matchConstraints: { resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations, resources }] },
    matchConditions: [{ name: "applies", expression: rule.when }],
    validations: [{ expression: rule.require, message }],
  };
  return [
    { ...common, kind: "ValidatingAdmissionPolicy", spec },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: { policyName: name, validationActions: ["Deny"] } },
  ];
}

export function withManagedLabel(object: KubeObject): KubeObject {
  return {
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, [MANAGED_LABEL]: "true" } },
  };
}

export function withDigest(object: KubeObject): KubeObject {
  const annotations = {
    ...object.metadata.annotations,
    [DIGEST_ANNOTATION]: computeSha256(JSON.stringify(object)).slice(0, 32),
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
