/** Policies of other API groups. They can allow or deny traffic, and `why` does not evaluate them. */
import type { V1APIGroupList, V1APIResourceList, V1ObjectMeta } from "@kubernetes/client-node";
import { uniqBy } from "es-toolkit";
import type { Kube } from "../../kube/client.ts";
import { getErrorMessage } from "../../util/errors.ts";

export interface ForeignPolicy {
  apiVersion: string;
  kind: string;
  name: string;
  /** Absent for a cluster-scoped policy. */
  namespace?: string;
}

export interface ForeignPolicies {
  foreignPolicies: ForeignPolicy[];
  /** Why `foreignPolicies` may be incomplete. */
  readFailures: string[];
}

/** If one of these cannot be discovered, a policy may be missed. Other groups, such as metrics, are often unavailable. */
const POLICY_GROUP = /networking|calico|cilium|antrea|ovn|network\.openshift/;
/** Kubernetes' own policies, and Antrea's internal copies of them. */
const NATIVE_GROUPS = ["networking.k8s.io", "controlplane.antrea.io"];

/** Calico's staged policies are not enforced. */
export function isPolicyKind(kind: string): boolean {
  return /(netw[a-z]{2,4}pol[a-z]{2,4}|^egressfirewall)$/i.test(kind) && !kind.startsWith("Staged");
}

export function isClusterScopedPolicyKind(kind: string): boolean {
  return /Admin|Cluster|Global/.test(kind);
}

/** `scopes` are the path prefixes in which namespaced policies are listed. */
export async function listForeignPolicies(kube: Kube, scopes: string[]): Promise<ForeignPolicies> {
  const readFailures: string[] = [];
  const recordFailure = (error: unknown): [] => {
    readFailures.push(getErrorMessage(error));
    return [];
  };
  const groups = await kube
    .request<V1APIGroupList>({ method: "GET", path: "/apis" })
    .then(({ groups }) => groups.filter(({ name }) => !NATIVE_GROUPS.includes(name)), recordFailure);
  const discoveries = groups.flatMap(({ name: group, versions }) =>
    versions.map(({ groupVersion: apiVersion }) =>
      kube.get<V1APIResourceList>(`/apis/${apiVersion}`).then(
        (list) => (list?.resources ?? []).map((resource) => ({ ...resource, group, apiVersion })),
        (error) => (POLICY_GROUP.test(group) ? recordFailure(error) : []),
      ),
    ),
  );
  const resources = (await Promise.all(discoveries))
    .flat()
    .filter(({ name, kind }) => isPolicyKind(kind) && !name.includes("/"));
  const listings = uniqBy(resources, ({ group, name }) => `${group}/${name}`).flatMap(
    ({ apiVersion, kind, name, namespaced }) =>
      (namespaced ? scopes : [""]).map((scope) =>
        kube
          .listing(`/apis/${apiVersion}${scope}/${name}`, ({ metadata }: { metadata: V1ObjectMeta }) => ({
            apiVersion,
            kind,
            name: metadata.name ?? "",
            namespace: metadata.namespace,
          }))
          .then(({ items }) => items, recordFailure),
      ),
  );
  return { foreignPolicies: (await Promise.all(listings)).flat(), readFailures };
}
