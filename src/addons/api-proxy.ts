/** Serves the cluster's API to Helm on loopback, for the duration of one command. */
import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { ApiRelay, RawRequest, RawResponse } from "../kube/relay.ts";
import { computeSha256 } from "../util/checksum.ts";
import { getErrorMessage } from "../util/errors.ts";
import { toJson } from "../util/formats.ts";

const WEBHOOK_RETRY_INTERVAL_MS = 500;

export interface ApiAccess {
  relay: ApiRelay;
  /** Without it, every method but GET is rejected. */
  isWritable?: boolean;
  /** How long a request is retried while its admission webhook, which may have just been installed, is unreachable. */
  webhookTimeoutSeconds?: number;
}

/**
 * Any local user can connect to the port, so each request needs a random password that only `kubeconfigPath` holds.
 * It is set as proxy credentials, because client-go sends a user's credentials only over TLS.
 */
export async function startApiProxy(access: ApiAccess, kubeconfigPath: string): Promise<AsyncDisposable> {
  const credentials = `helm:${randomBytes(32).toString("hex")}`;
  const toDigest = (header = ""): Buffer => Buffer.from(computeSha256(header));
  const expectedDigest = toDigest(`Basic ${btoa(credentials)}`);
  const server = createServer((request, response) => {
    if (!timingSafeEqual(toDigest(request.headers["proxy-authorization"]), expectedDigest))
      return sendFailure(response, 407, "the proxy credentials are missing or wrong");
    if (request.method !== "GET" && !access.isWritable)
      return sendFailure(response, 403, `${request.method} is not allowed in a dry run`);
    relayRequest(access, request, response).catch((error) =>
      response.headersSent ? response.destroy() : sendFailure(response, 502, getErrorMessage(error)),
    );
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      { name: "hawser", cluster: { server: `http://${address}`, "proxy-url": `http://${credentials}@${address}` } },
    ],
    contexts: [{ name: "hawser", context: { cluster: "hawser" } }],
    "current-context": "hawser",
  };
  await writeFile(kubeconfigPath, toJson(kubeconfig), { mode: 0o600, flag: "wx" });
  return {
    async [Symbol.asyncDispose]() {
      server.closeAllConnections();
      await server[Symbol.asyncDispose]();
    },
  };
}

function sendFailure(response: ServerResponse, code: number, message: string): void {
  response.writeHead(code, { "content-type": "application/json", connection: "close" });
  response.end(JSON.stringify({ apiVersion: "v1", kind: "Status", status: "Failure", code, message }));
}

const isWebhookFailure = ({ status, body }: RawResponse): boolean =>
  status === 500 && Buffer.from(body, "base64").includes("failed calling webhook");

async function relayRequest(
  { relay, webhookTimeoutSeconds = 0 }: ApiAccess,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const closed = new Promise((resolve) => response.once("close", resolve));
  const { pathname, search } = new URL(request.url ?? "", "http://localhost");
  const rawRequest = {
    method: request.method as RawRequest["method"],
    path: pathname + search,
    headers: { ...request.headers, "proxy-authorization": undefined },
    body: (await buffer(request)).toString("base64"),
  };
  const deadline = performance.now() + webhookTimeoutSeconds * 1000;
  let result = await relay(rawRequest);
  while (isWebhookFailure(result) && performance.now() < deadline && !response.closed) {
    await sleep(WEBHOOK_RETRY_INTERVAL_MS);
    result = await relay(rawRequest);
  }
  const { status, headers, body, watch } = result;
  response.writeHead(status, headers);
  if (watch) {
    response.flushHeaders();
    // If the connection to the host is lost, its watches are already closed.
    closed.then(watch.close).catch(() => {});
    for (let chunk = await watch.read(); chunk; chunk = await watch.read()) response.write(chunk, "base64");
  }
  response.end(body, "base64");
}
