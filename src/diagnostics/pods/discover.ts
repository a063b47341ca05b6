/** What a cluster has that can be probed besides the check's own pods. */
import type { V1EndpointSlice, V1IngressClass, V1Pod, V1Service } from "@kubernetes/client-node";
import { SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import { hasStatus, type Kube, withQuery } from "../../kube/client.ts";
import { getObjectName } from "../../kube/nodes.ts";

export interface Target {
  node: string;
  address: string;
  port: number;
}

export interface ClusterServices {
  /** `apiAddress` is that of the Service `kubernetes`. An address is empty if its Service cannot be read. */
  dns: { address: string; apiAddress: string; servers: Target[] };
  ingress?: { className: string; controllers: Target[] };
}

/** Only controllers that run in the cluster: an Ingress of a cloud's class would provision a load balancer. */
const CONTROLLERS: Record<string, string> = {
  "traefik.io/ingress-controller": "traefik,rke2-traefik",
  "k8s.io/ingress-nginx": "ingress-nginx,rke2-ingress-nginx",
};

function ignoreForbidden<T>(pending: Promise<T>): Promise<T | undefined> {
  return pending.catch((error) => (hasStatus(error, 403) ? undefined : Promise.reject(error)));
}

export async function discoverServices(kube: Kube): Promise<ClusterServices> {
  const slicesPath = withQuery(`/apis/discovery.k8s.io/v1/namespaces/${SYSTEM_NAMESPACE}/endpointslices`, {
    labelSelector: "kubernetes.io/service-name=kube-dns",
  });
  const [apiService, service, slices = [], ingress] = await Promise.all([
    ignoreForbidden(kube.get<V1Service>("/api/v1/namespaces/default/services/kubernetes")),
    ignoreForbidden(kube.get<V1Service>(`/api/v1/namespaces/${SYSTEM_NAMESPACE}/services/kube-dns`)),
    ignoreForbidden(kube.list<V1EndpointSlice>(slicesPath)),
    ignoreForbidden(findIngress(kube)),
  ]);
  const servers = slices
    .filter(({ ports }) => ports?.some(({ port }) => port === 53))
    .flatMap(({ endpoints }) => endpoints ?? [])
    .flatMap(({ nodeName, addresses: [address], conditions }) =>
      nodeName && address && conditions?.ready ? [{ node: nodeName, address, port: 53 }] : [],
    );
  return {
    dns: { address: service?.spec?.clusterIP ?? "", apiAddress: apiService?.spec?.clusterIP ?? "", servers },
    ingress,
  };
}

async function findIngress(kube: Kube): Promise<ClusterServices["ingress"]> {
  const classes = await kube.list<V1IngressClass>("/apis/networking.k8s.io/v1/ingressclasses");
  for (const [controller, names] of Object.entries(CONTROLLERS)) {
    const [ingressClass, duplicate] = classes.filter(({ spec }) => spec?.controller === controller);
    // With two classes for one controller, the pods cannot be matched to a class.
    if (!ingressClass || duplicate) continue;
    const labelSelector = `app.kubernetes.io/name in (${names})`;
    const pods = await kube.list<V1Pod>(withQuery("/api/v1/pods", { labelSelector }));
    return { className: getObjectName(ingressClass), controllers: pods.flatMap(getHttpTargets) };
  }
  return undefined;
}

/** The controller's plain HTTP endpoint: its hostPort, if it has one. */
function getHttpTargets({ metadata, spec, status }: V1Pod): Target[] {
  const httpPort = spec?.containers
    .flatMap(({ ports = [] }) => ports)
    .find(({ name }) => name === "web" || name === "http");
  const address = httpPort?.hostPort ? status?.hostIP : status?.podIP;
  // A pod that cannot start is probed, and so reported. One that is still starting is not.
  const isStarting =
    status?.phase !== "Running" &&
    !status?.containerStatuses?.some(({ state }) => /Image|Error$/.test(state?.waiting?.reason ?? ""));
  if (!httpPort || !address || !spec?.nodeName || isStarting || metadata?.deletionTimestamp) return [];
  return [{ node: spec.nodeName, address, port: httpPort.hostPort ?? httpPort.containerPort }];
}
