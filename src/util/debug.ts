/** The detail behind `--verbose` and the run's log. A message never includes a request body or a command's output. */
import { channel } from "node:diagnostics_channel";
import { getErrorMessage } from "./errors.ts";

const debugChannel = channel("hawser:debug");

export function logDebug(message: string): void {
  debugChannel.publish(message);
}

/** Returns a function that unsubscribes. The messages are not redacted. */
export function subscribeToDebug(listener: (message: string) => void): () => void {
  const handleMessage = (message: unknown): void => listener(String(message));
  debugChannel.subscribe(handleMessage);
  return () => debugChannel.unsubscribe(handleMessage);
}

/** Logs the start of `pending`, and later its duration or its error. Returns `pending`. */
export function logProgress<T>(subject: string, pending: Promise<T>): Promise<T> {
  if (!debugChannel.hasSubscribers) return pending;
  const startTime = performance.now();
  const formatDuration = (): string => `${Math.round(performance.now() - startTime)} ms`;
  logDebug(`${subject}: started`);
  pending.then(
    () => logDebug(`${subject}: done in ${formatDuration()}`),
    (error) => logDebug(`${subject}: failed after ${formatDuration()}: ${getErrorMessage(error)}`),
  );
  return pending;
}
