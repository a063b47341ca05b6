/** The API's part of a support bundle. Pod templates, annotations and ConfigMaps are left out: they hold passwords. */
import type { V1ObjectMeta, V1Secret } from "@kubernetes/client-node";
import { pick } from "es-toolkit";
import { type Kube, withQuery } from "../../kube/client.ts";
import { MIN_UNNAMED_SECRET_LENGTH } from "../../spec/known-secrets.ts";
import { isSecretName } from "../../util/secret-names.ts";

interface ApiObject extends Record<string, unknown> {
  metadata?: V1ObjectMeta;
  spec?: Record<string, unknown>;
}

/** A longer value is a certificate, a key or a file. Keys are redacted by their form. */
const MAX_SECRET_LENGTH = 1024;
/** Keys of a Secret whose values are ordinary words, which would otherwise vanish from every log. */
const PUBLIC_KEY = /^(namespace|user(name)?|host|database|description|expiration|auth-extra-groups)$/i;

/** `specKeys` selects the fields of `spec`. Without it, the whole `spec` is included. */
export const RESOURCES: Record<string, { path: string; specKeys?: string[] }> = {
  nodes: { path: "/api/v1/nodes" },
  pods: { path: "/api/v1/pods", specKeys: ["nodeName", "hostNetwork", "priorityClassName"] },
  services: { path: "/api/v1/services" },
  events: { path: "/api/v1/events" },
  deployments: { path: "/apis/apps/v1/deployments", specKeys: ["replicas"] },
  daemonsets: { path: "/apis/apps/v1/daemonsets", specKeys: [] },
  statefulsets: { path: "/apis/apps/v1/statefulsets", specKeys: ["replicas"] },
  endpointslices: { path: "/apis/discovery.k8s.io/v1/endpointslices" },
  networkpolicies: { path: "/apis/networking.k8s.io/v1/networkpolicies" },
  poddisruptionbudgets: { path: "/apis/policy/v1/poddisruptionbudgets" },
};

export async function listResource(kube: Kube, { path, specKeys }: (typeof RESOURCES)[string]): Promise<object[]> {
  const { items } = await kube.listing(path, ({ metadata = {}, spec, ...rest }: ApiObject) => ({
    metadata: pick(metadata, ["name", "namespace", "labels", "creationTimestamp", "deletionTimestamp"]),
    spec: spec && specKeys ? pick(spec, specKeys) : spec,
    ...rest,
  }));
  return items;
}

/** Only for redaction: a component or an event may have quoted one of them. */
export async function listSecretValues(kube: Kube): Promise<string[]> {
  const path = withQuery("/api/v1/secrets", { fieldSelector: "type!=helm.sh/release.v1" });
  const { items } = await kube.listing(path, ({ data = {} }: V1Secret) =>
    Object.entries(data).flatMap(([key, encoded]) => {
      const value = Buffer.from(encoded, "base64").toString();
      const isLongEnough = value.length >= MIN_UNNAMED_SECRET_LENGTH || isSecretName(key);
      const isText = value.length <= MAX_SECRET_LENGTH && !value.includes("\ufffd");
      // The lines of a configuration file are mostly not secret.
      return isLongEnough && isText && !PUBLIC_KEY.test(key) && !value.trim().includes("\n") ? value : [];
    }),
  );
  return items.flat();
}
