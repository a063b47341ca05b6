import { setMaxListeners } from "node:events";
import { TIMEOUT_SECONDS } from "../diagnostics/gather.ts";
import { HawserError } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";

export interface CheckOptions extends RunOptions {
  /** Timeout of each probe. Default: 3. */
  timeoutSeconds?: number;
  /** A BusyBox image for the probe pods. */
  image?: string;
}

export const NOT_LINUX = "only Linux nodes are probed";

const BASE_DEADLINE_SECONDS = 300;
const DEADLINE_PER_TIMEOUT = 20;

/** Each wait has its own timeout. This signal also ends a check whose host or API server hangs in a call. */
export function createDeadlineSignal({ signal, timeoutSeconds = TIMEOUT_SECONDS }: CheckOptions): AbortSignal {
  const deadlineSeconds = BASE_DEADLINE_SECONDS + DEADLINE_PER_TIMEOUT * timeoutSeconds;
  const controller = new AbortController();
  const fix = "Look for a host, an API server or a credential plugin that hangs. --verbose shows each call.";
  const error = new HawserError(`The check did not finish within ${deadlineSeconds} s.`, { fix, code: "timeout" });
  setTimeout(() => controller.abort(error), deadlineSeconds * 1000).unref();
  const combined = AbortSignal.any([controller.signal, ...(signal ? [signal] : [])]);
  setMaxListeners(0, combined);
  return combined;
}
