import type { V1Service } from "@kubernetes/client-node";
import {
  ANY_CLIENT_ANNOTATION,
  EXTERNAL_SERVICE_POLICY,
  isForbiddenService,
  listGuardedNamespaces,
} from "../../blueprint/components/cis/external-services.ts";
import type { Blueprint } from "../../blueprint/types.ts";
import type { Kube } from "../../kube/client.ts";
import { HawserError } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import type { ObjectDiff } from "../diff/objects.ts";

const isService = ({ apiVersion, kind }: KubeObject): boolean => apiVersion === "v1" && kind === "Service";
const getServiceKey = ({ metadata }: Pick<V1Service, "metadata">): string => `${metadata?.namespace}/${metadata?.name}`;

/**
 * Checks the Services as `diffs` will leave them. An admission policy sees only writes after the API server has loaded
 * it, so the run that creates or widens it also checks the existing Services. `kube` is undefined for a new cluster.
 */
export async function checkExternalServices(
  kube: Kube | undefined,
  blueprint: Blueprint,
  ...diffs: ObjectDiff[]
): Promise<HawserError[]> {
  const namespaces = listGuardedNamespaces(blueprint);
  const changes = diffs.flatMap(({ apply }) => apply);
  const services = new Map<string, V1Service>();
  if (kube && changes.some(({ desired }) => desired.metadata.name === EXTERNAL_SERVICE_POLICY)) {
    const lists = await Promise.all(
      namespaces.map((name) => kube.list<V1Service>(`/api/v1/namespaces/${name}/services`)),
    );
    for (const service of lists.flat()) services.set(getServiceKey(service), service);
  }
  for (const service of diffs.flatMap(({ prune }) => prune).filter(isService)) services.delete(getServiceKey(service));
  for (const { desired, after } of changes) {
    if (isService(desired) && namespaces.includes(desired.metadata.namespace ?? ""))
      services.set(getServiceKey(desired), after as V1Service);
  }
  const names = [...services.values()].filter(isForbiddenService).map(getServiceKey);
  if (names.length === 0) return [];
  const message = `With profile cis and plugin ${blueprint.spec.network.plugin}, any client can bypass NetworkPolicy through these NodePort, LoadBalancer or externalIPs Services: ${names.join(", ")}`;
  const fix = `Nothing was changed. Make each one ClusterIP, or accept that with the annotation ${ANY_CLIENT_ANNOTATION}=true: in its add-on's \`patches\`, or with \`kubectl -n NAMESPACE annotate service NAME\`.`;
  return [new HawserError(message, { fix })];
}
