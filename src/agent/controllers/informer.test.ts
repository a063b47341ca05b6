import { PassThrough } from "node:stream";
import { expect, it, vi } from "vitest";
import * as https from "../../kube/https.ts";
import { startInformer } from "./informer.ts";

it("resumes after a broken connection, and lists again only when its version is too old", async () => {
  vi.spyOn(console, "error").mockReturnValue();
  const listMock = vi.fn(async () => ({ status: 200, body: { items: [], metadata: { resourceVersion: "1" } } }));
  vi.spyOn(https, "createHttpsTransport").mockReturnValue(listMock);
  const versions = [];
  const createResponse = (event) => Object.assign(new PassThrough().end(JSON.stringify(event)), { statusCode: 200 });
  const responses = [
    async () => createResponse({ type: "ADDED", object: { metadata: { name: "a", resourceVersion: "7" } } }),
    () => Promise.reject(new Error("ECONNREFUSED")),
    async () => createResponse({ type: "ERROR", object: { code: 410, message: "too old" } }),
    () => new Promise(() => {}),
  ];
  vi.spyOn(https, "openResponse").mockImplementation((_, { path }) => {
    versions.push(`${/resourceVersion=(\d+)/.exec(path)[1]} after ${listMock.mock.calls.length} lists`);
    return responses.shift()();
  });

  startInformer({}, "/api/v1/pods", (pod) => pod);
  await vi.waitUntil(() => responses.length === 0, 10_000);
  expect(versions).toEqual(["1 after 1 lists", "7 after 1 lists", "7 after 1 lists", "1 after 2 lists"]);
});
