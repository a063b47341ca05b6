import type { V1Node, V1Pod, V1Service } from "@kubernetes/client-node";
import { toNodeInfo } from "../../blueprint/node-info.ts";
import { hasStatus, type Kube } from "../../kube/client.ts";
import {
  type Namespace,
  type Pod,
  type PolicyObject,
  type Protocol,
  toNamespace,
  toPod,
  toPolicy,
} from "../../policy/model.ts";
import type { Labels } from "../../policy/selector.ts";
import type { PolicyState } from "../../policy/semantics.ts";
import type { NodeInfo } from "../../protocol/agent-config.ts";
import { isAddress, toCanonicalAddress } from "../../util/address.ts";
import { type ForeignPolicies, listForeignPolicies } from "./foreign-policies.ts";
import type { Question } from "./question.ts";

export interface Replica extends Pod {
  /** The name of its Deployment, StatefulSet, DaemonSet or Job. */
  workload: string | undefined;
}

export interface Service {
  namespace: string;
  name: string;
  addresses: string[];
  selector: Labels;
  ports: { name?: string; protocol: Protocol; port: number; target: number | string; nodePort?: number }[];
}

/** What a question is answered from. */
export interface Inventory extends PolicyState, ForeignPolicies {
  pods: Replica[];
  services: Service[];
  nodes: NodeInfo[];
  /** For manifests: the namespace of objects that name none. */
  /** Policies that are in the manifests, in a file or at a level where they are not read. */
  unreadPolicies?: string[];
  defaultNamespace?: string;
  /** What could not be taken into account. */
  notes: string[];
}

export function toReplica(pod: V1Pod): Replica {
  const owner = pod.metadata?.ownerReferences?.find(({ controller }) => controller)?.name;
  const suffix = `-${pod.metadata?.labels?.["pod-template-hash"]}`;
  return { ...toPod(pod), workload: owner?.endsWith(suffix) ? owner.slice(0, -suffix.length) : owner };
}

export function toService({ metadata, spec, status }: V1Service): Service {
  const balancers = status?.loadBalancer?.ingress?.map(({ ip }) => ip) ?? [];
  return {
    namespace: metadata?.namespace ?? "default",
    name: metadata?.name ?? "",
    addresses: [...(spec?.clusterIPs ?? [spec?.clusterIP]), ...(spec?.externalIPs ?? []), ...balancers].flatMap((ip) =>
      ip && isAddress(ip) ? toCanonicalAddress(ip) : [],
    ),
    selector: spec?.selector ?? {},
    ports: (spec?.ports ?? []).map(({ name, protocol = "TCP", port, targetPort, nodePort }) => ({
      name,
      protocol: protocol as Protocol,
      port,
      target: targetPort || port,
      nodePort,
    })),
  };
}

export function indexByName(namespaces: Namespace[]): Map<string, Namespace> {
  return new Map(namespaces.map((namespace) => [namespace.name, namespace]));
}

/** Reads only the namespaces that `question` names, so that credentials limited to them are sufficient. */
export async function loadClusterInventory(kube: Kube, question?: Question): Promise<Inventory> {
  const endpoints = question ? [question.from, question.to] : [];
  const namespaceNames = [
    ...new Set(endpoints.flatMap((endpoint) => ("namespace" in endpoint ? endpoint.namespace : []))),
  ];
  const isNamespaced = question && endpoints.every((endpoint) => "namespace" in endpoint);
  const scopes = isNamespaced ? namespaceNames.map((name) => `/namespaces/${name}`) : [""];
  const listResources = async <Raw, Transformed>(
    group: string,
    resource: string,
    transform: (item: Raw) => Transformed,
  ): Promise<Transformed[]> =>
    (await Promise.all(scopes.map((scope) => kube.listing(`${group}${scope}/${resource}`, transform)))).flatMap(
      ({ items }) => items,
    );

  const [pods, policies, services, namespaces, nodes, foreign] = await Promise.all([
    listResources("/api/v1", "pods", toReplica),
    listResources("/apis/networking.k8s.io/v1", "networkpolicies", (policy: PolicyObject) => toPolicy(policy)),
    isNamespaced && question.to.kind !== "service" ? [] : listResources("/api/v1", "services", toService),
    isNamespaced
      ? Promise.all(scopes.map((scope) => kube.get<object>(`/api/v1${scope}`)))
      : kube.list<object>("/api/v1/namespaces"),
    kube
      .listing("/api/v1/nodes", (node: V1Node) => toNodeInfo(node))
      .catch((error: unknown) => {
        if (isNamespaced && hasStatus(error, 403)) return { items: [] };
        throw error;
      }),
    listForeignPolicies(kube, scopes),
  ]);
  const found = namespaces.flatMap((namespace) => (namespace ? toNamespace(namespace) : []));
  return { pods, policies, services, namespaces: indexByName(found), nodes: nodes.items, ...foreign, notes: [] };
}
