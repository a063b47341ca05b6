// A script for the gateway's namespace. It reads a `FileServerConfig` from standard input and serves it over HTTPS.
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { readBlob } from "../../../src/artifacts/bundle.ts";
import type { BundleBlob } from "../../../src/artifacts/types.ts";

type Route =
  | { text: string; authorization?: string }
  /** A range of the file at `path`, or else of the bundle. */
  | { blob: Omit<BundleBlob, "sha256">; path?: string; headers?: Record<string, string> };

export interface FileServerConfig {
  port: number;
  tls: { cert: string; key: string };
  bundle: string;
  /** By path, or by host name and path. */
  routes: Record<string, Route>;
}

const { port, tls, bundle, routes } = (await json(process.stdin)) as FileServerConfig;

createServer(tls, (request, response) => {
  const path = request.url?.split("?")[0] ?? "";
  const route = routes[request.headers.host + path] ?? routes[path];
  if (!route) {
    response.writeHead(404).end();
  } else if ("blob" in route) {
    response.writeHead(200, { "content-length": route.blob.size, ...route.headers });
    pipeline(readBlob({ path: route.path ?? bundle }, route.blob), response).catch(() => response.destroy());
  } else {
    const isAuthorized = !route.authorization || route.authorization === request.headers.authorization;
    response.writeHead(isAuthorized ? 200 : 401).end(isAuthorized ? route.text : "");
  }
}).listen(port);
