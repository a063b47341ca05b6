/** The Gateway API's CRDs. They are cluster-wide, so Hawser installs them only where nobody else has. */
import { resolveSource } from "../../../artifacts/catalog.ts";
import { GATEWAY_RESOURCES, locateGatewayDefinition } from "../../../catalog/sources.ts";
import { compareVersions } from "../../../catalog/version.ts";
import type { Spec } from "../../../spec/index.ts";
import { getVersions } from "../../../spec/versions.ts";
import { HawserError } from "../../../util/errors.ts";
import type { KubeObject, ObjectRef } from "../../../util/kube-object.ts";
import { MANAGED_LABEL } from "../../objects.ts";
import { buildPluginRelease } from "../../plugins/parts.ts";
import type { Release } from "../../release.ts";
import { RELEASE_LABEL } from "../../release-objects.ts";
import { findDefiningAddon, isClusterUnknown, listLiveObjects } from "../../shared-objects.ts";
import type { Context } from "../../types.ts";

export const GATEWAY_GROUP = "gateway.networking.k8s.io";

const KIND = "CustomResourceDefinition";
/** An add-on's name has no dot. */
const RELEASE_PREFIX = "gateway-api.";
/** By resource: the API version that Traefik watches. It serves no route until it can list all of them. */
const WATCHED_VERSIONS = {
  gatewayclasses: "v1",
  gateways: "v1",
  httproutes: "v1",
  grpcroutes: "v1",
  tlsroutes: "v1",
  backendtlspolicies: "v1",
  referencegrants: "v1beta1",
};

export const DEFINITION_REFS: ObjectRef[] = GATEWAY_RESOURCES.map((resource) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: KIND,
  metadata: { name: `${resource}.${GATEWAY_GROUP}` },
}));

const isDefinition = ({ kind, metadata }: KubeObject): boolean =>
  kind === KIND && metadata.name.endsWith(`.${GATEWAY_GROUP}`);

export const findDefinitionAddon = (context: Context): string | undefined => findDefiningAddon(context, isDefinition);

/** Returns why Hawser must not apply its own version over the live CRD, or undefined if it may. */
function describeForeignDefinition(spec: Spec, { metadata }: KubeObject): string | undefined {
  const { name, labels = {}, annotations = {} } = metadata;
  const version = annotations[`${GATEWAY_GROUP}/bundle-version`]?.replace(/^v|-.*/g, "") ?? "0.0.0";
  const channel = annotations[`${GATEWAY_GROUP}/channel`] ?? "standard";
  const desiredVersion = getVersions(spec).gatewayApi;
  // With the managed label alone, the operator has handed it over.
  const isOwned = labels[RELEASE_LABEL]?.startsWith(RELEASE_PREFIX) ?? MANAGED_LABEL in labels;
  if (!isOwned) return `${name} is from another installer`;
  if (channel !== "standard") return `${name} is of the ${channel} channel`;
  return compareVersions(version, desiredVersion) > 0 ? `${name} is ${version}, not ${desiredVersion}` : undefined;
}

/** One foreign CRD excludes the whole set, since a mix of releases is unsupported upstream. */
export function findForeignReason(context: Context): string | undefined {
  const addon = findDefinitionAddon(context);
  if (addon) return `the add-on ${addon} defines them`;
  return listLiveObjects(context, KIND)
    .filter(isDefinition)
    .map((definition) => describeForeignDefinition(context.spec, definition))
    .find(Boolean);
}

export function listDefinitionReleases(context: Context): Release[] {
  if (isClusterUnknown(context) || findForeignReason(context)) return [];
  const { spec } = context;
  return GATEWAY_RESOURCES.map((resource) =>
    buildPluginRelease({
      name: RELEASE_PREFIX + resource,
      source: resolveSource(spec, locateGatewayDefinition(getVersions(spec).gatewayApi, resource)),
      patches: [],
    }),
  );
}

/** Throws if the CRDs are foreign, and lack an API version that Traefik watches. */
export function requireUsableDefinitions(context: Context): void {
  const reason = findForeignReason(context);
  if (!reason) return;
  const live = listLiveObjects(context, KIND);
  const missing = Object.entries(WATCHED_VERSIONS).filter(([resource, version]) => {
    const servesVersion = ({ kind, metadata, spec }: KubeObject): boolean =>
      kind === KIND &&
      metadata.name === `${resource}.${GATEWAY_GROUP}` &&
      Object(spec).versions?.some((entry: { name: string; served: boolean }) => entry.name === version && entry.served);
    return !live.some(servesVersion) && !findDefiningAddon(context, servesVersion);
  });
  if (missing.length === 0) return;
  const resources = missing.map(([resource, version]) => `${resource} ${version}`).join(", ");
  throw new HawserError(
    `ingress.gatewayApi: Traefik needs ${resources}, and Hawser installs no CRD because ${reason}`,
    {
      fix: `Upgrade the Gateway API to 1.5 or later with its installer, or label its CRDs ${MANAGED_LABEL}=true to hand them over.`,
    },
  );
}
