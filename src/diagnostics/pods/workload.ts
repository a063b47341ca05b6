/** The objects that a check makes, all in one namespace of its own. */
import type { V1PodSpec, V1ServiceSpec } from "@kubernetes/client-node";
import { buildRestrictedContext, CHECK_LABEL } from "../../blueprint/objects.ts";
import type { KubeObject } from "../../util/kube-object.ts";

export const POD_PORTS = { open: 8080, denied: 8081 };
export const SERVICES = { anywhere: "anywhere", local: "local" };
/** After this long the kubelet ends the pods, and another check may remove the namespace. */
export const LIFETIME_SECONDS = 900;

export type PodSecurityLevel = "restricted" | "privileged";
export type Role = "server" | "client" | "host";

const NOBODY_UID = 65534;
const WAIT = "trap exit TERM; sleep 9999 & wait";
const COMMANDS: Record<Role, string> = {
  // The open port listens only after the denied one, so that a closed port is never mistaken for a denial.
  server: `cd /dev/shm && echo ok >index.html && head -c 65536 /dev/urandom >large &&
    httpd -p ${POD_PORTS.denied} && httpd -p ${POD_PORTS.open} || exit; ${WAIT}`,
  client: WAIT,
  host: WAIT,
};

export const getPodName = (role: Role, index: number): string => `${role}-${index}`;
export const getIngressHost = (namespace: string): string => `${namespace}.invalid`;
const buildLabels = (role: Role): Record<string, string> => ({ [CHECK_LABEL]: role });

export function buildNamespace(name: string, podSecurity: PodSecurityLevel): KubeObject {
  const labels = {
    [CHECK_LABEL]: "true",
    "pod-security.kubernetes.io/enforce": podSecurity,
    "istio-injection": "disabled",
  };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

export function buildPod(role: Role, index: number, nodeName: string, image: string): KubeObject {
  const spec: V1PodSpec = {
    nodeName,
    tolerations: [{ operator: "Exists" }],
    restartPolicy: "Never",
    activeDeadlineSeconds: LIFETIME_SECONDS,
    // The pods are stateless, and one on a failed node must not block deletion of the namespace.
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    containers: [
      {
        name: role,
        image,
        imagePullPolicy: "IfNotPresent",
        command: ["sh", "-c", COMMANDS[role]],
        resources: { requests: { cpu: "10m", memory: "8Mi" } },
        securityContext: buildRestrictedContext(NOBODY_UID),
      },
    ],
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: getPodName(role, index), labels: buildLabels(role) },
    spec,
  };
}

/** A pod from which `nsenter` can enter the host's namespaces. */
export function buildHostPod(index: number, nodeName: string, image: string): KubeObject {
  const pod = buildPod("host", index, nodeName, image);
  const spec = pod.spec as V1PodSpec;
  const containers = spec.containers.map((container) => ({
    ...container,
    securityContext: { privileged: true, runAsUser: 0 },
  }));
  return { ...pod, spec: { ...spec, hostPID: true, hostNetwork: true, containers } };
}

/** One Service that routes to any node, and one that routes only to node-local endpoints. */
export function buildServices(): KubeObject[] {
  const buildService = (name: string, overrides: V1ServiceSpec): KubeObject => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: { name },
    spec: {
      selector: buildLabels("server"),
      ports: [{ port: POD_PORTS.open }],
      ipFamilyPolicy: "PreferDualStack",
      ...overrides,
    },
  });
  return [
    buildService(SERVICES.anywhere, {}),
    buildService(SERVICES.local, { type: "NodePort", internalTrafficPolicy: "Local", externalTrafficPolicy: "Local" }),
  ];
}

/** Servers allow one of their two ports. Egress is explicitly allowed, in case new namespaces deny it. */
export function buildPolicies(): KubeObject[] {
  const buildPolicy = (name: string, spec: unknown): KubeObject => ({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name },
    spec,
  });
  return [
    buildPolicy("servers", {
      podSelector: { matchLabels: buildLabels("server") },
      ingress: [{ ports: [{ port: POD_PORTS.open }] }],
    }),
    buildPolicy("clients", {
      podSelector: { matchLabels: buildLabels("client") },
      policyTypes: ["Egress"],
      egress: [{}],
    }),
  ];
}

export function buildIngress(namespace: string, ingressClassName: string): KubeObject {
  const backend = { service: { name: SERVICES.anywhere, port: { number: POD_PORTS.open } } };
  const rule = { host: getIngressHost(namespace), http: { paths: [{ path: "/", pathType: "Prefix", backend }] } };
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata: { name: "check" },
    spec: { ingressClassName, rules: [rule] },
  };
}
