/** Relays the HTTP requests of another Kubernetes client unparsed, so that protobuf and watches work. */
import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import type { KubeRequest } from "./client.ts";
import { type Endpoint, openResponse } from "./https.ts";

const REQUEST_HEADERS = ["accept", "accept-encoding", "content-type", "user-agent"];
const RESPONSE_HEADERS = ["content-type", "content-encoding", "location", "retry-after"];

type Headers = Record<string, string | string[] | undefined>;

export interface RawRequest {
  method: KubeRequest["method"];
  path: string;
  headers: Headers;
  /** Base64. */
  body: string;
}

export interface RawResponse {
  status: number;
  headers: Headers;
  /** Base64. Empty for a watch, whose events are read by `watchId`. */
  body: string;
  watchId?: number;
}

export interface Watch {
  /** Returns the next bytes in base64, or undefined once the watch has ended. */
  read(): Promise<string | undefined>;
  close(): Promise<void>;
}

export type ApiRelay = (request: RawRequest) => Promise<RawResponse & { watch?: Watch }>;

const pickHeaders = (headers: Headers, names: string[]): Headers =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => names.includes(name)));

/** The end of a relay that holds the credentials and the open watches. */
export class RelayTarget {
  private readonly watches = new Map<number, { response: IncomingMessage; chunks: AsyncIterator<Buffer> }>();
  private nextWatchId = 0;
  private readonly endpoint: Endpoint;
  private readonly signal?: AbortSignal;

  constructor(endpoint: Endpoint, signal?: AbortSignal) {
    this.endpoint = endpoint;
    this.signal = signal;
  }

  async send({ method, path, headers, body }: RawRequest): Promise<RawResponse> {
    // Appended to the server's URL, anything else could name another host.
    if (!path.startsWith("/")) throw new Error(`the request path ${path} does not start with /`);
    const response = await openResponse(
      this.endpoint,
      { method, path, body: Buffer.from(body, "base64") },
      { signal: this.signal, extraHeaders: pickHeaders(headers, REQUEST_HEADERS) },
    );
    const head = { status: response.statusCode ?? 0, headers: pickHeaders(response.headers, RESPONSE_HEADERS) };
    if (head.status !== 200 || !/[?&]watch=(true|1)(&|$)/.test(path))
      return { ...head, body: (await buffer(response)).toString("base64") };
    const watchId = this.nextWatchId++;
    this.watches.set(watchId, { response, chunks: response[Symbol.asyncIterator]() });
    return { ...head, body: "", watchId };
  }

  /** A broken or idle connection ends the watch, which the client then resumes. */
  async readWatch(watchId: number): Promise<string | undefined> {
    const next = await this.watches
      .get(watchId)
      ?.chunks.next()
      .catch(() => undefined);
    return next?.value?.toString("base64");
  }

  closeWatch(watchId: number): void {
    this.watches.get(watchId)?.response.destroy();
    this.watches.delete(watchId);
  }
}
