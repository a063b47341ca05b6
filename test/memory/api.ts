/** The Kubernetes API, as far as planning and the steps use it. Workloads are Ready at once. */
import { randomUUID } from "node:crypto";
import { get } from "es-toolkit/compat";
import type { KubeRequest, KubeResponse } from "../../src/kube/client.ts";
import { mergeSettings } from "../../src/util/merge.ts";

const CLUSTER_KINDS = `Node Namespace ClusterRole ClusterRoleBinding IngressClass PriorityClass CustomResourceDefinition
  ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration APIService StorageClass
  GatewayClass`.split(/\s+/);
const NAMESPACED_KINDS = `Pod Service ServiceAccount ConfigMap Secret Role RoleBinding DaemonSet Deployment StatefulSet
  NetworkPolicy PodDisruptionBudget PersistentVolumeClaim Lease Database Gateway`.split(/\s+/);
const RESOURCES = [...CLUSTER_KINDS, ...NAMESPACED_KINDS].map((kind) => ({
  kind,
  name: `${kind.toLowerCase().replace(/y$/, "ie").replace(/ss$/, "sse")}s`,
  namespaced: NAMESPACED_KINDS.includes(kind),
}));
const PATH =
  /^\/(?:api\/v1|apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?(?:\/(.+))?$/;
const ROLLED_OUT = { desiredNumberScheduled: 1, updatedNumberScheduled: 1, numberAvailable: 1 };

const respond = (body): KubeResponse => ({ status: body ? 200 : 404, body: structuredClone(body) ?? "not found" });

export interface ApiHooks {
  getNodeStatus(name: string): object | undefined;
  issueToken(nodeUid: string): string;
  onWrite(before, after): void;
}

export class MemoryApi {
  /** By "resource/namespace/name". */
  readonly objects = new Map();
  /** Whether a workload's pods never become Ready. */
  isFaulty = (_workload) => false;
  private readonly hooks: ApiHooks;

  constructor(hooks: ApiHooks) {
    this.hooks = hooks;
  }

  read(key: string) {
    const object = this.objects.get(key);
    if (object?.kind === "Node")
      return { ...object, status: this.hooks.getNodeStatus(object.metadata.name) ?? object.status };
    if (object?.kind === "APIService")
      return {
        ...object,
        status: { conditions: [{ type: "Available", status: this.isFaulty(object) ? "False" : "True" }] },
      };
    const { replicas = 1 } = object?.spec ?? {};
    if (!object?.spec?.template) return object;
    if (this.isFaulty(object)) return { ...object, status: { ...ROLLED_OUT, numberAvailable: 0 } };
    return { ...object, status: { ...ROLLED_OUT, updatedReplicas: replicas, availableReplicas: replicas } };
  }

  list(resource: string, namespace = "") {
    const prefix = namespace ? `${resource}/${namespace}/` : `${resource}/`;
    return [...this.objects.keys()].filter((key) => key.startsWith(prefix)).map((key) => this.read(key));
  }

  /** Adds an object as a user or a controller would. */
  add(object) {
    const resource = RESOURCES.find(({ kind }) => kind === object.kind)?.name;
    const metadata = { uid: randomUUID(), ...object.metadata };
    this.objects.set(`${resource}/${metadata.namespace ?? ""}/${metadata.name}`, { ...object, metadata });
    return { ...object, metadata };
  }

  handle({ method, path, body, contentType }: KubeRequest): KubeResponse {
    const { pathname, searchParams } = new URL(path, "https://api.invalid");
    const [, namespace = "", resource, name, subresource] = PATH.exec(decodeURIComponent(pathname)) ?? [];
    if (!resource) return respond({ resources: RESOURCES });
    if (subresource === "token") {
      const { uid } = this.objects.get(`nodes//${Object(body).spec.boundObjectRef.name}`).metadata;
      return respond({ status: { token: this.hooks.issueToken(uid) } });
    }
    if (subresource) return respond("ok");
    if (resource === "leases" && !name?.startsWith("hawser-")) return respond({ spec: { renewTime: randomUUID() } });
    if (resource === "endpointslices") return respond({ items: [{}], metadata: {} });
    if (method === "GET" && !name) {
      const terms = (searchParams.get("fieldSelector") ?? "").split(",").filter((term) => /\w=/.test(term));
      const isSelected = (item) => terms.every((term) => get(item, term.split("=")[0]) === term.split("=")[1]);
      return respond({ items: this.list(resource, namespace).filter(isSelected), metadata: {} });
    }
    const key = `${resource}/${namespace}/${name ?? Object(body).metadata.name}`;
    const before = this.objects.get(key);
    if (method === "GET") return respond(this.read(key));
    if (method === "DELETE") return respond(before && this.delete(key));
    const isMergePatch = contentType?.includes("merge-patch");
    if (isMergePatch && !before) return respond(undefined);
    const kind = RESOURCES.find((candidate) => candidate.name === resource)?.kind;
    const after = mergeSettings(isMergePatch ? before : { apiVersion: "v1", kind }, JSON.parse(JSON.stringify(body)));
    Object(after.metadata).uid = before?.metadata.uid ?? randomUUID();
    if (kind === "Pod") after.status = { phase: "Running" };
    if (searchParams.has("dryRun")) return respond(after);
    this.hooks.onWrite(before, after);
    this.objects.set(key, after);
    return respond(after);
  }

  /** With its dependents, as the garbage collector would. */
  private delete(key: string) {
    const object = this.objects.get(key);
    this.hooks.onWrite(object, undefined);
    this.objects.delete(key);
    for (const [dependentKey, { metadata }] of this.objects)
      if (metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid)) this.delete(dependentKey);
    return object;
  }
}
