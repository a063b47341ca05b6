import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage, HawserError } from "./errors.ts";

export interface WaitOptions {
  timeoutSeconds: number;
  signal?: AbortSignal;
  fix?: string;
  /** An error for which this is true ends the wait at once. */
  fatal?: (error: unknown) => boolean;
  /** Called after each failed attempt. A fault that it returns ends the wait at once; its own failure does not. */
  findFault?: () => Promise<string | undefined>;
}

/** What `findFault` has found. */
export class FaultError extends HawserError {}

/**
 * Repeats `attempt` until it stops throwing. On timeout, reports the last error.
 * The delay grows with the elapsed time, so that a short wait ends promptly and a long one costs little.
 */
export async function waitFor<T>(description: string, options: WaitOptions, attempt: () => Promise<T>): Promise<T> {
  const startTime = performance.now();
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      options.signal?.throwIfAborted();
      if (options.fatal?.(error)) throw error;
      const fault = await options.findFault?.().catch(() => undefined);
      if (fault) throw new FaultError(fault);
      const elapsed = performance.now() - startTime;
      if (elapsed > options.timeoutSeconds * 1000) {
        const message = `waited ${options.timeoutSeconds} s for ${description}; last seen: ${getErrorMessage(error)}`;
        throw new HawserError(message, { fix: options.fix, code: "timeout", cause: error });
      }
      await sleep(Math.min(1000, 60 + elapsed / 50), undefined, { signal: options.signal });
    }
  }
}

/** Rejects if `pending` has not settled in time. The caller must cancel the work, or it continues. */
export async function withTimeout<T>(description: string, timeoutSeconds: number, pending: Promise<T>): Promise<T> {
  const { promise: timeout, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(
    () => reject(new HawserError(`${description} timed out after ${timeoutSeconds} s`)),
    timeoutSeconds * 1000,
  );
  return Promise.race([pending, timeout]).finally(() => clearTimeout(timer));
}
