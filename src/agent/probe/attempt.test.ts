import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, it } from "vitest";
import { attempt } from "./attempt.ts";

const [NXDOMAIN, REFUSED] = [3, 5];

it.each([
  ["query", NXDOMAIN, null],
  ["query", REFUSED, "EREFUSED"],
  ["resolve", NXDOMAIN, "no such name"],
])("%s with the DNS response code %i returns %s", async (method, responseCode, expected) => {
  await using server = createSocket("udp4").bind(0, "127.0.0.1");
  server.on("message", (message, { port, address }) => {
    message.writeUInt16BE(0x8180 | responseCode, 2);
    server.send(message, port, address);
  });
  await once(server, "listening");
  const attempts = [{ method, ...server.address(), name: "hawser.invalid" }];
  expect(await attempt({ attempts, timeoutSeconds: 0.3 })).toEqual([expected]);
});
