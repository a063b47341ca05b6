/** Access from an API server to a pod: exec through its kubelet, and proxy over the pod network. */
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { WebSocket } from "ws";
import { getErrorMessage } from "../util/errors.ts";
import { type Endpoint, openResponse, ResponseTimeoutError } from "./https.ts";

export interface PodRef {
  namespace: string;
  name: string;
}

/** `status` is the API server's HTTP status. `isUnreachable` means a timeout, or that it could not dial its target. */
export type PodResponse = { output: string } | { problem: string; status?: number; isUnreachable?: boolean };

export interface ExecRequest extends PodRef {
  command: string[];
  /** Timeouts for the session to open, and then for the command to exit. */
  timeoutSeconds: { toStart: number; toFinish: number };
}

export interface ProxyRequest extends PodRef {
  port: number;
  timeoutSeconds: number;
}

/** The first byte of each frame of an exec session. */
export const CHANNELS = { stdin: 0, stdout: 1, stderr: 2, close: 255 } as const;
const TIMEOUT_RESPONSE: PodResponse = { problem: "timed out", isUnreachable: true };
const getPodPath = ({ namespace, name }: PodRef): string => `/api/v1/namespaces/${namespace}/pods/${name}`;

/** Connects to a pod's exec subresource. `protocols` are preferred to the one that every API server has. */
export async function openExecSocket(
  endpoint: Endpoint,
  request: PodRef & { command: string[] },
  {
    streams,
    protocols = [],
    handshakeTimeoutSeconds,
  }: { streams: string[]; protocols?: string[]; handshakeTimeoutSeconds: number },
): Promise<WebSocket> {
  const [ws, options] = await Promise.all([import("ws"), endpoint.options()]);
  const query = new URLSearchParams([
    ...streams.map((stream): [string, string] => [stream, "true"]),
    ...request.command.map((argument): [string, string] => ["command", argument]),
  ]);
  const url = `${endpoint.server.replace(/\/$/, "")}${getPodPath(request)}/exec?${query}`;
  const handshakeTimeout = handshakeTimeoutSeconds * 1000;
  return new ws.WebSocket(url, [...protocols, "v4.channel.k8s.io"], { ...(options as object), handshakeTimeout });
}

export async function execThrough(
  endpoint: Endpoint,
  request: ExecRequest,
  signal?: AbortSignal,
): Promise<PodResponse> {
  signal?.throwIfAborted();
  const { toStart, toFinish } = request.timeoutSeconds;
  const socket = await openExecSocket(endpoint, request, { streams: ["stdout"], handshakeTimeoutSeconds: toStart });
  const terminateSocket = (): void => socket.terminate();
  const timer = setTimeout(terminateSocket, (toStart + toFinish) * 1000);
  signal?.addEventListener("abort", terminateSocket);
  let output = "";
  return new Promise<PodResponse>((resolve) => {
    socket.on("message", (frame: Buffer) => {
      if (frame[0] === CHANNELS.stdout) output += frame.subarray(1).toString();
    });
    socket.on("unexpected-response", (_, response) => resolve(readPodResponse(response)));
    socket.on("error", (error) =>
      resolve(/timed out/.test(error.message) ? TIMEOUT_RESPONSE : { problem: error.message }),
    );
    socket.on("close", () => resolve({ output }));
  }).finally(() => {
    clearTimeout(timer);
    signal?.removeEventListener("abort", terminateSocket);
    terminateSocket();
  });
}

export function proxyThrough(endpoint: Endpoint, request: ProxyRequest, signal?: AbortSignal): Promise<PodResponse> {
  const path = `${getPodPath(request)}:${request.port}/proxy/`;
  return openResponse(endpoint, { method: "GET", path }, { signal, idleTimeoutMs: request.timeoutSeconds * 1000 }).then(
    readPodResponse,
    (error) => (error instanceof ResponseTimeoutError ? TIMEOUT_RESPONSE : { problem: getErrorMessage(error) }),
  );
}

export async function readPodResponse(response: IncomingMessage): Promise<PodResponse> {
  const body = await text(response).catch(getErrorMessage);
  if (response.statusCode === 200) return { output: body };
  const failure = { status: response.statusCode, isUnreachable: /\bdial/.test(body) };
  try {
    return { problem: String(JSON.parse(body).message), ...failure };
  } catch {
    return { problem: body.trim().slice(0, 300), ...failure };
  }
}
