/** Sends debug messages to standard error with `--verbose`, and to a log file if the command changes something. */
import type { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import type { Spec } from "../spec/index.ts";
import { logDebug, subscribeToDebug } from "../util/debug.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { Redactor } from "../util/redact.ts";
import type { LogFile } from "./log-file.ts";
import { printNote, subscribeToNotes } from "./output.ts";

const CHANGING_COMMANDS = [
  ...["up", "down", "backup", "restore", "certs renew", "exec"],
  ...["lab up", "lab down", "lab stop", "lab start"],
];

let logging: { redactor: Redactor; file?: LogFile; isVerbose: boolean } | undefined;

export const isVerbose = (): boolean => logging?.isVerbose ?? false;
export const getLogPath = (): string | undefined => logging?.file?.path;

export async function startLogging(command: Command): Promise<void> {
  const { verbose = false, apply } = command.optsWithGlobals();
  const name = [command.parent?.parent && command.parent.name(), command.name()].filter(Boolean).join(" ");
  const isChanging = CHANGING_COMMANDS.includes(name) || (name === "firewall" && apply);
  if (!verbose && !isChanging) return;

  const redactor = new (await import("../util/redact.ts")).Redactor();
  const file = isChanging ? await tryCreateLogFile(name) : undefined;
  logging = { redactor, file, isVerbose: verbose };
  const formatLine = (message: string): string => `${new Date().toISOString()} ${redactor.redact(message)}\n`;
  subscribeToNotes((text) => file?.append(formatLine(text)));
  subscribeToDebug((message) => {
    const line = formatLine(message);
    file?.append(line);
    if (verbose) process.stderr.write(line);
  });
  process.on("exit", (exitCode) => {
    file?.append(formatLine(`exit code ${exitCode}`));
    if (file && exitCode !== 0) process.stderr.write(`The log of this run is ${file.path}\n`);
  });
  // The arguments of a remote command may hold a password in any form.
  const args = command.name() === "exec" ? command.args.slice(0, 1) : command.args;
  logDebug(`hawser ${manifest.version}, Node.js ${process.versions.node}, ${process.platform}/${process.arch}`);
  logDebug([name, ...args, JSON.stringify(command.opts())].join(" "));
}

async function tryCreateLogFile(commandName: string): Promise<LogFile | undefined> {
  try {
    return (await import("./log-file.ts")).createLogFile(commandName);
  } catch (error) {
    printNote(`This run is not logged: ${getErrorMessage(error)}. Set XDG_STATE_HOME to a writable directory.`);
    return undefined;
  }
}

export async function registerSpecSecrets(spec: Spec): Promise<void> {
  if (logging) logging.redactor.addSecrets((await import("../spec/known-secrets.ts")).listKnownSecrets(spec));
}
