import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import { text } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import type { KubeRequest, Transport } from "./client.ts";

export class ResponseTimeoutError extends Error {}

/** An API server's URL and credentials. `options` is called for each request, since credentials are renewed. */
export interface Endpoint {
  server: string;
  options: () => RequestOptions | Promise<RequestOptions>;
  /** TLS handshake timeout, for clients that retry. A balancer can hang a connection that arrives as a backend stops. */
  handshakeMs?: number;
}

const IDLE_TIMEOUT_MS = 35_000;

const pool = new Agent({ keepAlive: true, keepAliveMsecs: 5000 });

/** Sends a request and returns the response as a stream. Fails when the socket is idle for `idleTimeoutMs`. */
export async function openResponse(
  endpoint: Endpoint,
  { method, path, body, contentType = "application/json" }: KubeRequest,
  {
    signal,
    idleTimeoutMs = IDLE_TIMEOUT_MS,
    extraHeaders,
  }: { signal?: AbortSignal; idleTimeoutMs?: number; extraHeaders?: OutgoingHttpHeaders } = {},
): Promise<IncomingMessage> {
  const options = await endpoint.options();
  const payload = body === undefined ? "" : Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const headers = {
    ...options.headers,
    accept: "application/json, */*",
    "user-agent": "hawser",
    "content-type": contentType,
    "content-length": Buffer.byteLength(payload),
    ...extraHeaders,
  };
  return new Promise((resolve, reject) => {
    const url = endpoint.server.replace(/\/$/, "") + path;
    const outgoing = request(
      url,
      { agent: pool, ...options, method, headers, signal, timeout: idleTimeoutMs },
      resolve,
    );
    outgoing.on("timeout", () =>
      outgoing.destroy(new ResponseTimeoutError(`${endpoint.server} sent no data for ${idleTimeoutMs / 1000} s`)),
    );
    if (endpoint.handshakeMs) setHandshakeTimeout(outgoing, endpoint.server, endpoint.handshakeMs);
    outgoing.on("error", reject).end(payload);
  });
}

function setHandshakeTimeout(outgoing: ClientRequest, server: string, timeoutMs: number): void {
  const timer = setTimeout(() => {
    if ((outgoing.socket as TLSSocket | null)?.getFinished()) return;
    outgoing.destroy(new Error(`${server} did not finish the TLS handshake in ${timeoutMs / 1000} s`));
  }, timeoutMs);
  outgoing.once("close", () => clearTimeout(timer));
}

export function createHttpsTransport(endpoint: Endpoint, signal?: AbortSignal): Transport {
  return async (kubeRequest) => {
    const response = await openResponse(endpoint, kubeRequest, { signal });
    const body = await text(response);
    const isJson = response.headers["content-type"]?.startsWith("application/json") && body;
    return { status: response.statusCode ?? 0, body: isJson ? JSON.parse(body) : body };
  };
}
