import { getErrorMessage } from "../../util/errors.ts";
import type { ControllerContext } from "./context.ts";
import { reportControllerStatus } from "./status.ts";

export const DRIFT_CHECK_INTERVAL_MS = 10_000;
const RETRY_MS = 1000;

/** Returns a function that logs the failure or recovery of `subject`, only when the message changes. */
export function createFailureLogger(subject: string): (error?: unknown) => void {
  let lastMessage: string | undefined;
  return (error) => {
    const message = error === undefined ? undefined : getErrorMessage(error);
    if (message !== lastMessage) console.error(`${subject}: ${message ?? "recovered"}`);
    lastMessage = message;
  };
}

export const reconcile: ControllerContext["reconcile"] = (name, informers, sync) => {
  const logFailure = createFailureLogger(name);
  reportControllerStatus(name, "the first sync has not finished");
  let timer: NodeJS.Timeout | undefined;
  let isRunning = false;
  let isQueued = false;

  const runOnce = async (): Promise<void> => {
    [isRunning, isQueued] = [true, false];
    const error = await sync().then(
      () => undefined,
      (reason: unknown) => reason ?? "failed",
    );
    logFailure(error);
    reportControllerStatus(name, error ? getErrorMessage(error) : null);
    isRunning = false;
    timer = setTimeout(runOnce, isQueued ? 0 : error ? RETRY_MS : DRIFT_CHECK_INTERVAL_MS);
  };
  // Uses a timer, so that a burst of changes is coalesced into one run.
  const requeue = (): void => {
    if (isQueued) return;
    isQueued = true;
    if (isRunning) return;
    clearTimeout(timer);
    timer = setTimeout(runOnce, 0);
  };
  for (const informer of informers) informer.onChange(requeue);
  requeue();
  return requeue;
};
