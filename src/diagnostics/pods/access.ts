import type { Host } from "../../agent/rpc/client.ts";
import type { Kube } from "../../kube/client.ts";
import type { Endpoint } from "../../kube/https.ts";
import { loadEndpoint, loadKubeClient } from "../../kube/kubeconfig.ts";
import {
  type ExecRequest,
  execThrough,
  type PodResponse,
  type ProxyRequest,
  proxyThrough,
} from "../../kube/pod-access.ts";
import { API_SERVER } from "../types.ts";

export interface ApiServer {
  name: string;
  exec(request: ExecRequest): Promise<PodResponse>;
  proxy(request: ProxyRequest): Promise<PodResponse>;
}

/** How a cluster is reached: through its control planes' agents, or with a kubeconfig. */
export interface Access {
  kube: Kube;
  signal?: AbortSignal;
  apiServers: ApiServer[];
  /** Returns a function that removes the object, and still works once `signal` has been aborted. */
  prepareRemoval(path: string): () => Promise<void>;
}

export function createSshAccess(controlPlanes: Host[], kube: Kube, signal: AbortSignal): Access {
  return {
    kube,
    signal,
    apiServers: controlPlanes.map((host) => ({
      name: host.name,
      exec: (request) => host.call("execInPod", request),
      proxy: (request) => host.call("proxyToPod", request),
    })),
    prepareRemoval(path) {
      // An abort closes the connections, and the agents then delete the object.
      for (const host of controlPlanes) host.call("removeAtSessionEnd", { path }).catch(() => {});
      return async () => (signal.aborted ? undefined : kube.remove(path));
    },
  };
}

export async function createKubeconfigAccess(
  kubeconfig: string,
  signal?: AbortSignal,
): Promise<Access & { server: string; endpoint: Endpoint }> {
  const [endpoint, kube, unabortable] = await Promise.all([
    loadEndpoint(kubeconfig, signal),
    loadKubeClient(kubeconfig, signal),
    loadKubeClient(kubeconfig),
  ]);
  const apiServer: ApiServer = {
    name: API_SERVER,
    exec: (request) => execThrough(endpoint, request, signal),
    proxy: (request) => proxyThrough(endpoint, request, signal),
  };
  const prepareRemoval = (path: string) => (): Promise<void> => unabortable.remove(path);
  return { kube, signal, endpoint, server: new URL(endpoint.server).host, apiServers: [apiServer], prepareRemoval };
}
