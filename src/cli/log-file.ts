import { mkdirSync, openSync, readdirSync, rmSync, writeSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const MAX_LOG_COUNT = 100;
const LOG_NAME = /^\d{8}T\d{6}Z-.*\.log$/;

export interface LogFile {
  path: string;
  /** Never throws: a full disk must not abort a run that is changing hosts. */
  append(text: string): void;
}

/** Creates a log that only its owner can read, and deletes the oldest ones. */
export function createLogFile(commandName: string): LogFile {
  const directory = join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "hawser/logs");
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const names = readdirSync(directory).filter((name) => LOG_NAME.test(name));
  for (const name of names.sort().slice(0, 1 - MAX_LOG_COUNT)) rmSync(join(directory, name), { force: true });
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  const path = join(directory, `${time}-${commandName.replaceAll(" ", "-")}-${process.pid}.log`);
  const descriptor = openSync(path, "a", 0o600);
  return {
    path,
    append(text) {
      try {
        writeSync(descriptor, text);
      } catch {}
    },
  };
}
