import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { ConnectionPool } from "../inventory/connection-pool.ts";
import { Kube, KubeError, type KubeRequest } from "../kube/client.ts";
import { buildClusterInput } from "../spec/testing.ts";
import { waitFor, withTimeout } from "../util/wait.ts";
import { check } from "./check.ts";
import { checkKubeconfig } from "./check-kubeconfig.ts";
import { createDeadlineSignal } from "./check-options.ts";
import { status } from "./status.ts";

const DEADLINE_MS = 360_000;
const DEADLINE_ERROR = { code: "timeout", message: expect.stringMatching(/did not finish within 360 s/) };

let directory = "";
beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), "hawser-deadline-"));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
});
afterEach(() => {
  vi.useRealTimers();
  rmSync(directory, { recursive: true });
});

function writeKubeconfig(user: object) {
  const path = join(directory, "kubeconfig");
  const config = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    clusters: [{ name: "test", cluster: { server: "https://127.0.0.1:1" } }],
    users: [{ name: "test", user }],
  };
  writeFileSync(path, JSON.stringify(config));
  return path;
}

/** Advances to the deadline once `assertHanging` passes. Returns what `operation` resolves or rejects with. */
async function expireDeadline(operation: Promise<unknown>, assertHanging: () => unknown, release = () => {}) {
  const outcome = operation.catch((error) => error);
  await waitFor("the call that hangs", { timeoutSeconds: 20 }, async () => assertHanging());
  vi.advanceTimersByTime(DEADLINE_MS);
  vi.useRealTimers();
  release();
  return withTimeout("the operation", 5, outcome);
}

it("extends the deadline with timeoutSeconds", () => {
  const signal = createDeadlineSignal({ timeoutSeconds: 10 });
  vi.advanceTimersByTime(499_999);
  expect(signal.aborted).toBe(false);
  vi.advanceTimersByTime(1);
  expect(signal.aborted).toBe(true);
});

it.each([
  ["check", check],
  ["status", status],
])("ends %s at the deadline if a host hangs", async (_, operation) => {
  const connect = vi.spyOn(ConnectionPool.prototype, "connect").mockImplementation(function (this: ConnectionPool) {
    return new Promise((_, reject) => this.signal.addEventListener("abort", () => reject(new Error("closed"))));
  });
  const outcome = expireDeadline(operation(parseSpec(buildClusterInput())), () => expect(connect).toHaveBeenCalled());
  expect(await outcome).toMatchObject(DEADLINE_ERROR);
});

it("terminates a kubeconfig's credential plugin that hangs", async () => {
  const pidPath = join(directory, "pid");
  const readPid = () => Number(readFileSync(pidPath, "utf8"));
  const path = writeKubeconfig({ exec: { command: "sh", args: ["-c", 'echo $$ >"$0"; exec sleep 20', pidPath] } });
  const outcome = expireDeadline(checkKubeconfig(path), () => expect(readPid()).toBeGreaterThan(0));
  expect(await outcome).toMatchObject(DEADLINE_ERROR);
  expect(() => process.kill(readPid(), 0)).toThrow("ESRCH");
});

it("deletes the namespace, and returns no report from evidence that the deadline truncated", async () => {
  const requests: string[] = [];
  const hangingRequest = Promise.withResolvers<never>();
  vi.spyOn(Kube.prototype, "request").mockImplementation(async ({ method, path }: KubeRequest) => {
    requests.push(`${method} ${path}`);
    if (method === "POST") throw new KubeError('failed calling webhook "test": refused', 500);
    if (path.includes("webhookconfigurations")) return hangingRequest.promise;
    return { items: path.startsWith("/api/v1/nodes") ? [{ metadata: { name: "w-1" } }] : [], metadata: {} };
  });
  const outcome = expireDeadline(
    checkKubeconfig(writeKubeconfig({ token: "test" })),
    () => expect(requests).toContainEqual(expect.stringMatching(/^DELETE \/api\/v1\/namespaces\/hawser-check-/)),
    () => hangingRequest.reject(new Error("aborted")),
  );
  expect(await outcome).toMatchObject(DEADLINE_ERROR);
});
