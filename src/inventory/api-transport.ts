import type { Host } from "../agent/rpc/client.ts";
import { Kube, type KubeResponse } from "../kube/client.ts";
import type { ApiRelay } from "../kube/relay.ts";
import { HawserError } from "../util/errors.ts";
import { waitFor } from "../util/wait.ts";

const API_TIMEOUT_SECONDS = 30;

/**
 * An API client that sends requests through the agents on the control planes: it needs only SSH, without port
 * forwarding, and no credential leaves a host. It uses one control plane until that fails.
 */
export function createKubeOverSsh(listControlPlanes: () => Host[], signal: AbortSignal): Kube {
  const withFailover = createFailover(listControlPlanes, signal);
  return new Kube((request) =>
    withFailover(async (host) => {
      const response = await host.call("sendKubeRequest", request);
      const isTransient =
        response.status === 429 || response.status >= 503 || /etcdserver|rpc error/.test(getFailureMessage(response));
      if (isTransient) throw new HawserError(`${response.status} ${getFailureMessage(response)}`);
      return response;
    }),
  );
}

/** The same route for Helm's requests. Helm handles error responses itself. */
export function createRelayOverSsh(listControlPlanes: () => Host[], signal: AbortSignal): ApiRelay {
  const withFailover = createFailover(listControlPlanes, signal);
  return (request) =>
    withFailover(async (host) => {
      const response = await host.call("relayKubeRequest", request);
      const { watchId } = response;
      if (watchId === undefined) return response;
      const read = () => host.call("readKubeWatch", watchId);
      return { ...response, watch: { read, close: () => host.call("closeKubeWatch", watchId) } };
    });
}

function createFailover(listControlPlanes: () => Host[], signal: AbortSignal) {
  let preferred: Host | undefined;
  return <T>(send: (host: Host) => Promise<T>): Promise<T> =>
    waitFor("the Kubernetes API", { timeoutSeconds: API_TIMEOUT_SECONDS, signal }, async () => {
      let failure: unknown = new HawserError("no control plane is connected");
      const hosts = listControlPlanes();
      for (const host of [
        ...hosts.filter((host) => host === preferred),
        ...hosts.filter((host) => host !== preferred),
      ]) {
        try {
          const response = await send(host);
          preferred = host;
          return response;
        } catch (error) {
          failure = error;
        }
      }
      throw failure;
    });
}

function getFailureMessage({ status, body }: KubeResponse): string {
  return status < 400 ? "" : String((body as { message?: string }).message ?? body);
}
