import { pick } from "es-toolkit";
import { GATEWAY_RESOURCES } from "../../../catalog/sources.ts";
import type { Spec } from "../../../spec/index.ts";
import type { KubeObject, ObjectRef } from "../../../util/kube-object.ts";
import { buildReadRule, buildRoleAndBinding, SYSTEM_NAMESPACE, toAccountSubject } from "../../objects.ts";
import { RELEASE_LABEL } from "../../release-objects.ts";
import { isClusterUnknown, listLiveObjects } from "../../shared-objects.ts";
import type { Component, Context } from "../../types.ts";
import {
  DEFINITION_REFS,
  findDefinitionAddon,
  findForeignReason,
  GATEWAY_GROUP,
  listDefinitionReleases,
  requireUsableDefinitions,
} from "./gateway-definitions.ts";
import { NAME } from "./traefik.ts";

export const GATEWAY: ObjectRef = {
  apiVersion: `${GATEWAY_GROUP}/v1`,
  kind: "Gateway",
  metadata: { name: NAME, namespace: SYSTEM_NAMESPACE },
};

/** An HTTPS listener must name a certificate. This one matches no host, so Traefik serves its default certificate. */
const PLACEHOLDER_SECRET: ObjectRef = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "traefik-gateway-placeholder", namespace: SYSTEM_NAMESPACE },
};

function buildPlaceholderSecret(context: Context): KubeObject {
  const generateData = (): Record<string, string> => {
    const { certificate = "", key = "" } = context.facts.createSelfSignedCertificate?.("placeholder.invalid") ?? {};
    return { "tls.crt": btoa(certificate), "tls.key": btoa(key) };
  };
  const live = listLiveObjects(context, "Secret").find(
    ({ metadata }) => metadata.name === PLACEHOLDER_SECRET.metadata.name,
  );
  const data = live ? pick(Object(live.data), ["tls.crt", "tls.key"]) : generateData();
  return { ...PLACEHOLDER_SECRET, type: "kubernetes.io/tls", data };
}

function buildRbacObjects(): KubeObject[] {
  const statuses = GATEWAY_RESOURCES.map((resource) => `${resource}/status`);
  const rules = [
    buildReadRule("", "namespaces", "configmaps"),
    buildReadRule(GATEWAY_GROUP, ...GATEWAY_RESOURCES),
    { apiGroups: [GATEWAY_GROUP], resources: statuses, verbs: ["update"] },
  ];
  return buildRoleAndBinding("hawser:gateway", rules, [toAccountSubject(NAME)]);
}

function buildGatewayObjects({ ingress }: Spec): KubeObject[] {
  const allowedRoutes = { namespaces: { from: "All" } };
  const tls = { mode: "Terminate", certificateRefs: [{ name: PLACEHOLDER_SECRET.metadata.name }] };
  const listeners = [
    { name: "http", protocol: "HTTP", port: ingress.httpPort, allowedRoutes },
    { name: "https", protocol: "HTTPS", port: ingress.httpsPort, allowedRoutes, tls },
  ];
  return [
    {
      apiVersion: GATEWAY.apiVersion,
      kind: "GatewayClass",
      metadata: { name: NAME },
      spec: { controllerName: "traefik.io/gateway-controller" },
    },
    { ...GATEWAY, spec: { gatewayClassName: NAME, listeners } },
  ];
}

/** `ingress.gatewayApi`. Traefik's own settings for it are in traefik.ts. */
export const gateway: Component = {
  queries: ({ ingress }) => (ingress.gatewayApi ? [...DEFINITION_REFS, PLACEHOLDER_SECRET] : []),
  releases: (context) => (context.spec.ingress.gatewayApi ? listDefinitionReleases(context) : []),

  notes(context) {
    const reason = context.spec.ingress.gatewayApi && findForeignReason(context);
    return reason ? [`The Gateway API's CRDs are left as they are, because ${reason}.`] : [];
  },

  objects(context) {
    if (!context.spec.ingress.gatewayApi || isClusterUnknown(context)) return [];
    requireUsableDefinitions(context);
    // With an add-on's label, an object is applied in the same step as that add-on's CRDs, and after them.
    const addon = findDefinitionAddon(context);
    const withAddonLabel = (object: KubeObject): KubeObject =>
      addon ? { ...object, metadata: { ...object.metadata, labels: { [RELEASE_LABEL]: addon } } } : object;
    return [
      ...buildRbacObjects(),
      buildPlaceholderSecret(context),
      ...buildGatewayObjects(context.spec).map(withAddonLabel),
    ];
  },
};
