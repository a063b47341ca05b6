import { setMaxListeners } from "node:events";
import { HawserError } from "../util/errors.ts";
import { printNote } from "./output.ts";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Aborts on the first SIGINT or SIGTERM, so that a run can clean up. A second one terminates the process. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  // Every download in progress adds a listener.
  setMaxListeners(0, controller.signal);
  const handleSignal = (): void => {
    for (const signal of SIGNALS) process.off(signal, handleSignal);
    printNote("Stopping. Interrupt again to quit at once.");
    controller.abort(new HawserError("Interrupted.", { code: "interrupted" }));
  };
  for (const signal of SIGNALS) process.on(signal, handleSignal);
  return controller.signal;
}
