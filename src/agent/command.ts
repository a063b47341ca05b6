import { execFile } from "node:child_process";
import { setMaxListeners } from "node:events";
import { existsSync } from "node:fs";
import { logDebug } from "../util/debug.ts";
import { HawserError } from "../util/errors.ts";

const abortController = new AbortController();
setMaxListeners(0, abortController.signal);

/** Aborted when the operator disconnects, so that no command or wait continues unattended. */
export const signal: AbortSignal = abortController.signal;

export function abortCommands(): void {
  abortController.abort(new HawserError("the connection has ended"));
}

export interface RunOptions {
  input?: string;
  env?: Record<string, string>;
  /** For a command that would leave inconsistent state if it were aborted. */
  isUninterruptible?: boolean;
}

/** Runs `executable` without a shell and returns its stdout. The error message includes the end of its stderr. */
export function runCommand(
  executable: string,
  args: string[],
  { input = "", env, isUninterruptible }: RunOptions = {},
): Promise<string> {
  const options = {
    env: { ...process.env, LC_ALL: "C", ...env },
    maxBuffer: 2 ** 28,
    ...(!isUninterruptible && { signal }),
  };
  logDebug(`$ ${[executable, ...args].join(" ")}`);
  return new Promise((resolve, reject) => {
    const child = execFile(executable, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const failureReason = stderr.trim().split("\n").slice(-12).join("\n    ") || (error.code ?? error.signal);
      reject(new HawserError(`\`${[executable, ...args].join(" ")}\` failed: ${failureReason}`, { cause: error }));
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

export async function runJson<T>(executable: string, args: string[]): Promise<T> {
  return JSON.parse((await runCommand(executable, args)) || "[]");
}

export function tryCommand(executable: string, args: string[], options?: RunOptions): Promise<boolean> {
  return runCommand(executable, args, options).then(
    () => true,
    () => false,
  );
}

export function hasExecutable(name: string): boolean {
  return (process.env.PATH ?? "").split(":").some((directory) => existsSync(`${directory}/${name}`));
}

export function splitLines(text: string): string[] {
  return text.split("\n").filter(Boolean);
}
