/** The daemon's report of its controllers, which the health gate reads. */
import { PATHS } from "../../protocol/paths.ts";
import { readJsonIfValid, writeText } from "../files.ts";

const STATUS_PATH = `${PATHS.run}/agent-status.json`;

export interface DaemonStatus {
  pid: number;
  /** By name: null if the controller's last sync has succeeded, otherwise the failure reason. */
  controllers: Record<string, string | null>;
}

const status: DaemonStatus = { pid: process.pid, controllers: {} };
let writtenText: string | undefined;

export function reportControllerStatus(name: string, failureReason: string | null): void {
  status.controllers[name] = failureReason;
  // Deferred, so that the first report lists every controller, and a daemon that fails at startup writes none.
  setImmediate(() => {
    const text = JSON.stringify(status);
    if (text === writtenText) return;
    try {
      writeText(STATUS_PATH, text, 0o600);
      writtenText = text;
    } catch {
      // A full /run must not stop the controllers. The next sync writes the report again.
    }
  });
}

export function readDaemonStatus(): DaemonStatus | undefined {
  return readJsonIfValid(STATUS_PATH);
}
