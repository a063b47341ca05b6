import type { V1PolicyRule, V1ServiceSpec } from "@kubernetes/client-node";
import { getPinnedImage } from "../../../artifacts/catalog.ts";
import { createPortFlow, type Flow, type NodeGroup } from "../../../firewall/flow.ts";
import { FLOATING } from "../../../protocol/floating-addresses.ts";
import { hasAddressPool } from "../../../spec/floating-addresses.ts";
import type { Spec } from "../../../spec/index.ts";
import { PORTS } from "../../../spec/ports.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import {
  buildConfigMap,
  buildReadRule,
  buildRoleAndBinding,
  buildServiceAccount,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../../objects.ts";
import type { Component } from "../../types.ts";
import { buildDefaultCertificateFile, ENTRY_POINTS, INGRESS_LABELS, NAME } from "./traefik.ts";
import { buildDaemonSet } from "./workload.ts";

const NETWORKING = "networking.k8s.io";

/** `nodeSelector` may match any node, by labels that need not come from cluster.yaml. */
function getNodeGroup({ ingress }: Spec): NodeGroup {
  return Object.keys(ingress.nodeSelector).length > 0 ? "nodes" : "workers";
}

function listIngressFlows(spec: Spec): Flow[] {
  const { mode, httpPort, httpsPort } = spec.ingress;
  if (mode === "overlay") return [];
  const to = getNodeGroup(spec);
  const metrics = createPortFlow("tcp", PORTS.ingressMetrics, {
    name: "ingress-metrics",
    from: ["nodes", "pods"],
    to,
    why: "the ingress controller's health and metrics",
  });
  return [
    createPortFlow("tcp", httpPort, { name: "ingress-http", from: ["anywhere"], to, why: "HTTP to Ingresses" }),
    createPortFlow("tcp", httpsPort, { name: "ingress-https", from: ["anywhere"], to, why: "HTTPS to Ingresses" }),
    ...(mode === "hostNetwork" ? [metrics] : []),
  ];
}

function listRbacRules({ ingress }: Spec): V1PolicyRule[] {
  return [
    buildReadRule("", "services", "secrets", "nodes", ...(ingress.nginxClass ? ["configmaps", "namespaces"] : [])),
    buildReadRule("discovery.k8s.io", "endpointslices"),
    buildReadRule(NETWORKING, "ingresses", "ingressclasses"),
    { apiGroups: [NETWORKING], resources: ["ingresses/status"], verbs: ["update"] },
  ];
}

function buildIngressClass(name: string, controller: string, isDefault: boolean): KubeObject {
  const annotations = { "ingressclass.kubernetes.io/is-default-class": String(isDefault) };
  return {
    apiVersion: `${NETWORKING}/v1`,
    kind: "IngressClass",
    metadata: { name, annotations },
    spec: { controller },
  };
}

export function takesPoolAddress(spec: Spec): boolean {
  return isIngressEnabled(spec) && spec.ingress.serviceType === "LoadBalancer" && hasAddressPool(spec);
}

function buildService(spec: Spec, metadata: KubeObject["metadata"]): KubeObject {
  const { addresses } = spec.ingress;
  const request = addresses.length > 0 && { annotations: { [FLOATING.annotation]: addresses.join(",") } };
  return { apiVersion: "v1", kind: "Service", metadata: { ...metadata, ...request }, spec: buildServiceSpec(spec) };
}

function buildServiceSpec(spec: Spec): V1ServiceSpec {
  const { ingress, network } = spec;
  return {
    type: ingress.serviceType,
    // Traefik then sees each client's own address.
    ...(takesPoolAddress(spec) && { externalTrafficPolicy: "Local" }),
    ipFamilyPolicy: network.serviceCidrs.length > 1 ? "PreferDualStack" : "SingleStack",
    selector: INGRESS_LABELS,
    ports: [
      { name: "http", protocol: "TCP", port: ingress.httpPort, targetPort: ENTRY_POINTS.http },
      { name: "https", protocol: "TCP", port: ingress.httpsPort, targetPort: ENTRY_POINTS.https },
    ],
  };
}

function buildIngressObjects(spec: Spec): KubeObject[] {
  const { defaultClass, nginxClass, tls } = spec.ingress;
  const metadata = { name: NAME, namespace: SYSTEM_NAMESPACE, labels: INGRESS_LABELS };
  return [
    buildServiceAccount(NAME),
    ...buildRoleAndBinding("hawser:ingress", listRbacRules(spec), [toAccountSubject(NAME)]),
    buildIngressClass(NAME, "traefik.io/ingress-controller", defaultClass),
    ...(nginxClass ? [buildIngressClass("nginx", "k8s.io/ingress-nginx", false)] : []),
    ...(tls.defaultSecret ? [buildConfigMap(NAME, buildDefaultCertificateFile())] : []),
    buildService(spec, metadata),
    { apiVersion: "apps/v1", kind: "DaemonSet", metadata, spec: buildDaemonSet(spec) },
  ];
}

const isIngressEnabled = ({ ingress }: Spec): boolean => ingress.controller !== "none";

/** Traefik, for the Ingress API alone: it needs no custom resources. */
export const ingress: Component = {
  flows: (spec) => (isIngressEnabled(spec) ? listIngressFlows(spec) : []),
  objects: ({ spec }) => (isIngressEnabled(spec) ? buildIngressObjects(spec) : []),
  host: ({ spec }, { roles }) =>
    isIngressEnabled(spec) && (getNodeGroup(spec) === "nodes" || roles.includes("worker"))
      ? { images: [getPinnedImage(spec, "traefik")] }
      : {},
};
