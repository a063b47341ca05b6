import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer as createTlsServer } from "node:tls";
import { expect, it, onTestFinished } from "vitest";
import { createHttpsTransport } from "./https.ts";

// A pre-shared key replaces certificates.
const KEY = Buffer.alloc(32, 1);
const PSK_OPTIONS = { ciphers: "PSK+HIGH", maxVersion: "TLSv1.2" };

async function sendRequest(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const getOptions = () => ({
    ...PSK_OPTIONS,
    pskCallback: () => ({ psk: KEY, identity: "test" }),
    checkServerIdentity: () => undefined,
  });
  const endpoint = { server: `https://127.0.0.1:${server.address().port}`, options: getOptions, handshakeMs: 500 };
  return createHttpsTransport(endpoint)({ method: "GET", path: "/" });
}

it("times out when the server accepts the connection but never completes the handshake", async () => {
  await expect(sendRequest(createServer((socket) => socket.resume()))).rejects.toThrow(
    "did not finish the TLS handshake",
  );
});

it("does not apply handshakeMs to the response", async () => {
  const server = createTlsServer({ ...PSK_OPTIONS, pskCallback: () => KEY }, async (socket) => {
    await sleep(700);
    socket.resume().end("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok");
  });
  expect(await sendRequest(server)).toEqual({ status: 200, body: "ok" });
});
