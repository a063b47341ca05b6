import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { joinHostPort } from "../../util/address.ts";
import { signal } from "../command.ts";

/**
 * `connect` needs a listener; `reach` also accepts ECONNREFUSED, which proves that the host responded. `resolve` needs
 * an address; `query` also accepts a negative DNS response.
 */
export interface Attempt {
  method: "connect" | "reach" | "resolve" | "query";
  address: string;
  port: number;
  name?: string;
}

const TIMEOUT_REASON = "timed out";
const RETRY_INTERVAL_MS = 200;
const NEGATIVE_RESPONSES = ["ENOTFOUND", "ENODATA", "ESERVFAIL"];

const REASONS: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  EHOSTUNREACH: "no route to host",
  ENETUNREACH: "network unreachable",
  ENOTFOUND: "no such name",
  ESERVFAIL: "the server failed",
};

/** Runs `attempts` concurrently. For each: null if it succeeded within `timeoutSeconds`, otherwise the failure reason. */
export function attempt({
  attempts,
  timeoutSeconds,
}: {
  attempts: Attempt[];
  timeoutSeconds: number;
}): Promise<(string | null)[]> {
  return Promise.all(attempts.map((attempt) => retryAttempt(attempt, timeoutSeconds)));
}

/**
 * Retries without cancelling earlier attempts: a slow path gets the full timeout, and a newly programmed Service gets a
 * new connection that has no stale conntrack entry.
 */
async function retryAttempt(attempt: Attempt, timeoutSeconds: number): Promise<string | null> {
  const startTime = performance.now();
  const succeeded = new AbortController();
  const stopSignal = AbortSignal.any([succeeded.signal, signal]);
  const cancelCallbacks: (() => void)[] = [];
  let reason = TIMEOUT_REASON;
  for (let elapsedMs = 0; elapsedMs < timeoutSeconds * 1000; elapsedMs = performance.now() - startTime) {
    runAttempt(attempt, (cancel) => cancelCallbacks.push(cancel)).then(
      () => succeeded.abort(),
      ({ code = "" }: NodeJS.ErrnoException) => {
        if (code === "ECONNREFUSED" && attempt.method === "reach") succeeded.abort();
        else if (attempt.method === "query" && NEGATIVE_RESPONSES.includes(code)) succeeded.abort();
        else if (!code.startsWith("ETIME")) reason = REASONS[code] ?? code;
      },
    );
    const delayMs = Math.min(RETRY_INTERVAL_MS + elapsedMs / 10, timeoutSeconds * 1000 - elapsedMs);
    await sleep(delayMs, undefined, { signal: stopSignal }).catch(() => {});
    if (stopSignal.aborted) break;
  }
  for (const cancel of cancelCallbacks) cancel();
  return succeeded.signal.aborted ? null : reason;
}

async function runAttempt(
  { method, address, port, name = "" }: Attempt,
  registerCancel: (cancel: () => void) => void,
): Promise<void> {
  if (method === "resolve" || method === "query") {
    const resolver = new Resolver({ tries: 1 });
    resolver.setServers([joinHostPort(address, port)]);
    registerCancel(() => resolver.cancel());
    await (address.includes(":") ? resolver.resolve6(name) : resolver.resolve4(name));
    return;
  }
  const socket = connect(port, address).on("error", () => {});
  registerCancel(() => socket.destroy());
  await once(socket, "connect");
}

export function isListening(address: string, port: number): Promise<boolean> {
  const socket = connect({ port, host: address, timeout: 1000 });
  return new Promise<boolean>((resolve) => {
    socket.on("error", ({ code }: NodeJS.ErrnoException) => resolve(code !== "ECONNREFUSED"));
    for (const event of ["connect", "timeout"]) socket.on(event, () => resolve(true));
  }).finally(() => socket.destroy());
}
