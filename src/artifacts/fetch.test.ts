import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { createSelfSigned } from "../../test/lab/support/openssl.ts";
import { computeSha256, parsePublishedChecksum } from "../util/checksum.ts";
import { downloadFile } from "./download.ts";
import { fetchFile, fetchVerified } from "./fetch.ts";
import { bypassesProxy } from "./no-proxy.ts";

const CONTENT = "release ".repeat(1000);
const SUM = computeSha256(CONTENT);
const OTHER = computeSha256("other");
const DIRECT = { noProxy: [] };

let directory: string;
let file: string;
const servers: Server[] = [];

beforeEach(async () => {
  directory = await mkdtemp(join(tmpdir(), "hawser-"));
  file = join(directory, "tool");
});
afterEach(async () => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
  await rm(directory, { recursive: true });
});

async function startServer(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  servers.push(server);
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Starts a server that handles requests for the file with `handlers` in order, and then serves `CONTENT`. */
async function startPublisher(...handlers: RequestListener[]) {
  const requests: string[] = [];
  const origin = await startServer((request, response) => {
    requests.push(request.url ?? "");
    if (request.url?.endsWith("/sums")) response.end(`${OTHER}  other\n${SUM}  tool\n`);
    else (handlers.shift() ?? (() => response.end(CONTENT)))(request, response);
  });
  return { url: `${origin}/tool`, checksumUrl: `${origin}/sums`, requests };
}

const sendPartialBody: RequestListener = (_, response) =>
  response.writeHead(200, { "content-length": CONTENT.length }).write("rel");

test.each<[string, RequestListener]>([
  ["a server error", (_, response) => response.writeHead(503).end()],
  ["a dropped connection", (_, response) => response.writeHead(200).write("rel", () => response.destroy())],
  ["an idle timeout", sendPartialBody],
])("retries after %s", async (_, fault) => {
  expect(await fetchVerified(await startPublisher(fault), file, { ...DIRECT, idleTimeoutMs: 300 })).toBe(SUM);
  expect(await readFile(file, "utf8")).toBe(CONTENT);
});

test("keeps the old file when the checksum is wrong", async () => {
  await writeFile(file, "old");
  const artifact = await startPublisher((_, response) => response.end("other"));
  await expect(fetchVerified(artifact, file, DIRECT)).rejects.toThrow(
    `${artifact.url} has the wrong checksum: ${OTHER}, not the published ${SUM}.`,
  );
  expect([await readdir(directory), await readFile(file, "utf8")]).toEqual([["tool"], "old"]);
});

test("does not retry a missing file, or request a file without a checksum", async () => {
  const artifact = await startPublisher((_, response) => response.writeHead(404).end());
  await expect(fetchVerified(artifact, file, DIRECT)).rejects.toThrow(`${artifact.url} responded with HTTP 404.`);
  const unlisted = { ...artifact, url: `${artifact.url}2` };
  await expect(fetchVerified(unlisted, file, DIRECT)).rejects.toThrow("contains no SHA-256 for tool2");
  expect(artifact.requests).toEqual(["/sums", "/tool", "/sums"]);
});

test("stops when aborted and leaves nothing", async () => {
  const controller = new AbortController();
  const artifact = await startPublisher((_, response) =>
    response.write("rel", () => controller.abort(new Error("stop"))),
  );
  await expect(fetchVerified(artifact, file, DIRECT, controller.signal)).rejects.toThrow("stop");
  expect(await readdir(directory)).toEqual([]);
});

test("follows a redirect, and sends no credentials to another origin", async () => {
  const received: unknown[] = [];
  const storage = await startServer((request, response) => {
    received.push(request.headers.authorization);
    response.end(CONTENT);
  });
  const redirector = await startServer((request, response) => {
    received.push(request.headers.authorization);
    response.writeHead(307, { location: request.url === "/a" ? "/b" : storage }).end();
  });
  await fetchFile(`${redirector}/a`, SUM, file, { network: DIRECT, headers: { authorization: "Bearer x" } });
  expect(received).toEqual(["Bearer x", "Bearer x", undefined]);
});

test("refuses a redirect from HTTPS to HTTP", async () => {
  const { url, requests } = await startPublisher();
  const { pem: cert, key } = createSelfSigned("localhost");
  const server = createHttpsServer({ cert, key }, (_, response) => response.writeHead(302, { location: url }).end());
  servers.push(server.listen(0, "localhost"));
  await once(server, "listening");
  const download = fetchFile(`https://localhost:${server.address().port}/tool`, SUM, file, {
    network: { ...DIRECT, ca: cert },
  });
  await expect(download).rejects.toThrow(`redirects to ${new URL(url).origin}, which is not HTTPS`);
  expect(requests).toEqual([]);
});

test("reports the last status once the retries are used up", async () => {
  const artifact = await startPublisher(
    ...Array(4).fill((_, response) => response.writeHead(429, { "retry-after": "0" }).end()),
  );
  await expect(fetchVerified(artifact, file, DIRECT)).rejects.toThrow("responded with HTTP 429");
  expect(artifact.requests).toHaveLength(1 + 4);
});

test("goes through a proxy with its password, unless NO_PROXY has the server", async () => {
  const received: unknown[] = [];
  const proxy = await startServer((request, response) => {
    received.push([request.url, request.headers["proxy-authorization"]]);
    response.end(CONTENT);
  });
  const proxyUrl = proxy.replace("://", "://me:p%40ss@");
  const { url, requests } = await startPublisher();
  await fetchFile(url, SUM, file, { network: { proxyUrl, noProxy: [] } });
  await fetchFile(url, SUM, file, { network: { proxyUrl, noProxy: ["127.0.0.0/8"] } });
  expect(received).toEqual([[url, `Basic ${btoa("me:p@ss")}`]]);
  expect(requests).toEqual(["/tool"]);
});

test("downloads into the cache once, and again if the copy is damaged", async () => {
  const artifact = await startPublisher();
  const downloadToCache = () => downloadFile(artifact, { ...DIRECT, cacheDirectory: directory });
  const [path] = await Promise.all([downloadToCache(), downloadToCache()]);
  expect(await downloadToCache()).toBe(path);
  expect(artifact.requests).toEqual(["/sums", "/tool"]);
  await writeFile(path, "damaged");
  expect(await readFile(await downloadToCache(), "utf8")).toBe(CONTENT);
});

test.each([
  ["only a digest", `${SUM}\n`, SUM],
  ["uppercase, a BOM and CRLF", `\uFEFF${OTHER} *x\r\n${SUM.toUpperCase()} *tool\r\n`, SUM],
  ["a path", `${SUM}  ./dist/tool`, SUM],
  ["a signed list", `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${OTHER}  tool.asc\n${SUM}  tool\n`, SUM],
  ["only a longer name", `${SUM}  other-tool`, undefined],
  ["a login page", "<html>Log in</html>", undefined],
])("reads a checksum file with %s", (_, text, expected) => {
  expect(parsePublishedChecksum(text, "tool")).toBe(expected);
});

test.each([
  ["https://a.example.org", "*", true],
  ["https://a.example.org", "example.org", true],
  ["https://a.example.org", "*.Example.org", true],
  ["https://example.org", ".example.org", true],
  ["https://badexample.org", "example.org", false],
  ["https://example.org", "example.org:443", true],
  ["https://example.org:8443", "example.org:443", false],
  ["https://198.51.100.7", "198.51.100.0/29", true],
  ["https://198.51.100.8", "198.51.100.0/29", false],
  ["https://198.51.100.7", "100.7", false],
  ["https://[2001:db8::1]:8443", "2001:db8::/32", true],
  ["https://[::1]", "::1", true],
])("%s with NO_PROXY=%s goes direct: %s", (url, entry, expected) => {
  expect(bypassesProxy(new URL(url), [entry])).toBe(expected);
});

test("a pinned digest overrides the server's checksum file, which is not even read", async () => {
  const { requests, ...source } = await startPublisher();
  await expect(fetchVerified({ ...source, sha256: OTHER }, file, DIRECT)).rejects.toThrow("has the wrong checksum");
  expect(await fetchVerified({ ...source, sha256: SUM }, file, DIRECT)).toBe(SUM);
  expect(requests).toEqual(["/tool", "/tool"]);
});
