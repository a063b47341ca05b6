import { once } from "node:events";
import { mkdtempDisposable, readFile, stat } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { type ApiAccess, startApiProxy } from "./api-proxy.ts";

const buildResponse = (status: number, body: string) => ({ status, headers: {}, body: btoa(body) });

async function startProxy(access: ApiAccess) {
  const directory = await mkdtempDisposable(join(tmpdir(), "hawser-proxy-"));
  const kubeconfigPath = join(directory.path, "kubeconfig");
  const proxy = await startApiProxy(access, kubeconfigPath);
  onTestFinished(async () => {
    await proxy[Symbol.asyncDispose]();
    await directory.remove();
  });
  const url = new URL(JSON.parse(await readFile(kubeconfigPath, "utf8")).clusters[0].cluster["proxy-url"]);
  const send = async (method: string, password: string | null = url.password) => {
    const headers = password === null ? {} : { "proxy-authorization": `Basic ${btoa(`${url.username}:${password}`)}` };
    const [response] = await once(request(`${url.origin}/api?a=b`, { method, headers }).end(), "response");
    return response;
  };
  return { url, send, kubeconfigPath };
}

it("relays only requests with the password, which only this user can read", async () => {
  const relay = vi.fn(async () => buildResponse(200, "ok"));
  const { url, send, kubeconfigPath } = await startProxy({ relay, isWritable: true });
  expect([url.hostname, (await stat(kubeconfigPath)).mode & 0o777]).toEqual(["127.0.0.1", 0o600]);
  const otherProxy = await startProxy({ relay });
  for (const password of [null, "", otherProxy.url.password])
    expect((await send("GET", password)).statusCode).toBe(407);
  expect(relay).not.toHaveBeenCalled();
  expect(await text(await send("DELETE"))).toBe("ok");
  expect(relay.mock.calls).toMatchObject([[{ method: "DELETE", path: "/api?a=b" }]]);
});

it("rejects writes in a dry run", async () => {
  const relay = vi.fn(async () => buildResponse(200, "ok"));
  const { send } = await startProxy({ relay });
  expect([(await send("PATCH")).statusCode, (await send("GET")).statusCode]).toEqual([403, 200]);
  expect(relay).toHaveBeenCalledOnce();
});

it("retries a request while its webhook is unreachable, and no other failure", async () => {
  const relay = vi
    .fn()
    .mockResolvedValueOnce(buildResponse(500, 'failed calling webhook "a"'))
    .mockResolvedValue(buildResponse(500, "other"));
  const { send } = await startProxy({ relay, isWritable: true, webhookTimeoutSeconds: 10 });
  expect(await text(await send("PATCH"))).toBe("other");
  expect(relay).toHaveBeenCalledTimes(2);
});

it("streams a watch, and closes it when the client disconnects", async () => {
  const { promise: closed, resolve } = Promise.withResolvers<undefined>();
  const read = vi.fn().mockResolvedValueOnce(btoa("event")).mockReturnValue(closed);
  const watch = { read, close: vi.fn(async () => resolve(undefined)) };
  const { send } = await startProxy({ relay: async () => ({ ...buildResponse(200, ""), watch }) });
  const response = await send("GET");
  expect(String(await once(response, "data"))).toBe("event");
  expect(watch.close).not.toHaveBeenCalled();
  response.destroy();
  await vi.waitFor(() => expect(watch.close).toHaveBeenCalledOnce());
});
