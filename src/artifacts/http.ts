import { getCACertificates } from "node:tls";
import type { Dispatcher } from "undici";
import { logDebug } from "../util/debug.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { bypassesProxy } from "./no-proxy.ts";

export interface Network {
  /** PEM certificates to trust in addition to the default ones. */
  ca?: string;
  proxyUrl?: string;
  noProxy: readonly string[];
  /** The timeout of one attempt for connecting, for the headers, and between body chunks. */
  idleTimeoutMs?: number;
}

export interface Request {
  network: Network;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export type Response = Dispatcher.ResponseData;

const IDLE_TIMEOUT_MS = 30_000;
const MAX_REDIRECTS = 10;
const RETRY_OPTIONS = {
  maxRetries: 3,
  minTimeout: 250,
  timeoutFactor: 4,
  maxTimeout: 3000,
  statusCodes: [408, 429, 500, 502, 503, 504],
  errorCodes: [
    ...["ECONNRESET", "EPIPE", "ETIMEDOUT", "EAI_AGAIN", "UND_ERR_SOCKET", "UND_ERR_RES_CONTENT_LENGTH_MISMATCH"],
    ...["UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"],
  ],
  // The last response is returned, so that its status is reported.
  throwOnError: false,
  // Resuming needs range requests, which not every mirror supports.
  resume: false,
};
const MAX_TEXT_BYTES = 4 << 20;

/** The server responded with a status other than 200. */
export class HttpStatusError extends HawserError {
  readonly status: number;
  readonly challenge: string | undefined;

  constructor(url: string, { statusCode, headers }: Response) {
    super(`${redactUrl(url)} responded with HTTP ${statusCode}.`, {
      code: "download-failed",
      fix:
        statusCode === 429
          ? "The server limits its rate. For Docker Hub, set a login under registries.docker.io."
          : "Check the version, and that the mirror, registry or proxy under `artifacts` serves this address.",
    });
    this.status = statusCode;
    this.challenge = [headers["www-authenticate"]].flat()[0];
  }
}

/** Returns `url` without credentials and query, which may be signed, for use in messages. */
export function redactUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

export function buildBasicAuthorization(username: string, password: string): Record<string, string> {
  return { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` };
}

/** Gets `url` and passes the response to `read`. A transient error during `read` starts the download again. */
export async function httpGet<T>(url: string, request: Request, read: (response: Response) => Promise<T>): Promise<T> {
  logDebug(`GET ${redactUrl(url)}`);
  const { origin, pathname, search, username, password } = new URL(url);
  const timeoutMs = request.network.idleTimeoutMs ?? IDLE_TIMEOUT_MS;
  const login = username ? buildBasicAuthorization(decodeURIComponent(username), decodeURIComponent(password)) : {};
  const { dispatcher, destroy } = await createDispatcher(request.network, timeoutMs);
  try {
    for (let retryCount = 0; ; retryCount++) {
      const response = await dispatcher.request({
        method: "GET",
        origin,
        path: pathname + search,
        headers: { "user-agent": "hawser", ...login, ...request.headers },
        headersTimeout: timeoutMs,
        bodyTimeout: timeoutMs,
        signal: request.signal,
      });
      // An unread body fails when its connection is closed; a reader sees its own errors.
      response.body.on("error", () => {});
      if (response.statusCode !== 200) throw new HttpStatusError(url, response);
      try {
        return await read(response);
      } catch (error) {
        if (retryCount === RETRY_OPTIONS.maxRetries || !RETRY_OPTIONS.errorCodes.includes(getErrorCode(error)))
          throw error;
      }
    }
  } catch (error) {
    request.signal?.throwIfAborted();
    throw toDownloadError(url, request.network, error);
  } finally {
    await destroy();
  }
}

export function getText(url: string, request: Request): Promise<string> {
  return httpGet(url, request, async ({ body }) => {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of body) {
      size += chunk.length;
      if (size > MAX_TEXT_BYTES) throw new HawserError(`${redactUrl(url)} is larger than 4 MiB.`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks).toString();
  });
}

/** Includes the system CAs, which curl and containerd trust on the same host. */
export function listTrustedCertificates(extra?: string): string[] {
  return [...new Set([...getCACertificates("default"), ...getCACertificates("system"), ...(extra ? [extra] : [])])];
}

/** Serves one download. The redirect interceptor sends credentials only to the original origin. */
async function createDispatcher(
  { ca, proxyUrl, noProxy }: Network,
  timeoutMs: number,
): Promise<{ dispatcher: Dispatcher; destroy: () => Promise<unknown> }> {
  const { Agent, ProxyAgent, interceptors } = await import("undici");
  const tls = { timeout: timeoutMs, ca: listTrustedCertificates(ca) };
  // A connection carries one request, so HTTP/2 would only add failure modes that are not retried.
  const allowH2 = false;
  const direct = new Agent({ connect: tls, allowH2 });
  // Proxies commonly refuse a tunnel to port 80, so plain HTTP is forwarded instead.
  const proxy = proxyUrl
    ? new ProxyAgent({ uri: proxyUrl, requestTls: tls, proxyTls: tls, proxyTunnel: false, allowH2 })
    : undefined;
  let httpsOrigin: string | undefined;
  const route: Dispatcher.DispatcherComposeInterceptor = (dispatch) => (options, handler) => {
    const url = new URL(String(options.origin));
    if (url.protocol === "https:") httpsOrigin = url.origin;
    else if (httpsOrigin) throw new HawserError(`${httpsOrigin} redirects to ${url.origin}, which is not HTTPS.`);
    return proxy && !bypassesProxy(url, noProxy) ? proxy.dispatch(options, handler) : dispatch(options, handler);
  };
  return {
    dispatcher: direct.compose(
      route,
      interceptors.retry(RETRY_OPTIONS),
      interceptors.redirect({ maxRedirections: MAX_REDIRECTS }),
    ),
    destroy: () => Promise.all([direct.destroy(), proxy?.destroy()]),
  };
}

function getErrorCode(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? "";
}

function toDownloadError(url: string, { proxyUrl, noProxy }: Network, error: unknown): HawserError {
  if (error instanceof HawserError) return error;
  const via = proxyUrl && !bypassesProxy(new URL(url), noProxy) ? ` through ${new URL(proxyUrl).origin}` : "";
  const reason = getErrorMessage(error) || getErrorCode(error);
  return new HawserError(`Downloading ${redactUrl(url)}${via} failed: ${reason}`, {
    code: "download-failed",
    fix: suggestFix(getErrorCode(error), reason),
    cause: error,
  });
}

function suggestFix(code: string, message: string): string {
  if (/Proxy (response \(40[17]\)|Authentication Required)/.test(message))
    return "Check artifacts.proxy.username and password.";
  if (code === "ENOSPC") return "Free some disk space.";
  if (/CERT|UNABLE_TO_VERIFY/.test(code))
    return "If the server has a private CA, name it in artifacts.caFile, or in its entry under registries.";
  return "Check connectivity to the server, or set artifacts.proxy, artifacts.mirrors or artifacts.bundle.";
}
