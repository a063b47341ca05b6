import { once } from "node:events";
import { Kube } from "../../kube/client.ts";
import { createHttpsTransport } from "../../kube/https.ts";
import {
  type ExecRequest,
  execThrough,
  type PodResponse,
  type ProxyRequest,
  proxyThrough,
} from "../../kube/pod-access.ts";
import { signal } from "../command.ts";
import { localEndpoint } from "../rpc/handlers/api.ts";

const CLEANUP_TIMEOUT_MS = 4000;

export const execInPod = (request: ExecRequest): Promise<PodResponse> => execThrough(localEndpoint, request, signal);
export const proxyToPod = (request: ProxyRequest): Promise<PodResponse> => proxyThrough(localEndpoint, request, signal);

/**
 * Deletes `path` and returns only when the session ends, for any reason: the operator's machine may have lost power.
 */
export async function removeAtSessionEnd({ path }: { path: string }): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
  await new Kube(createHttpsTransport(localEndpoint, AbortSignal.timeout(CLEANUP_TIMEOUT_MS))).remove(path);
}
