import { CommanderError } from "commander";
import { logDebug } from "../util/debug.ts";
import { type ErrorDetail, formatError, listErrorDetails, UsageError } from "../util/errors.ts";
import { EXIT } from "./exit.ts";
import { getLogPath } from "./logging.ts";
import { hasPrintedResult, print, printNote } from "./output.ts";

export const HELP_HINT = "Add --help to see how it is used.";

export function formatErrorDetail({ message, fix }: ErrorDetail): string {
  return fix ? `${message}\n  ${fix}` : message;
}

/** In JSON, every error has a `fix`. */
export function withFixes(errors: ErrorDetail[]): Required<ErrorDetail>[] {
  const getDefaultFix = ({ code }: ErrorDetail): string =>
    code === "usage" ? HELP_HINT : "Run again with --verbose for details.";
  return errors.map((error) => ({ ...error, fix: error.fix ?? getDefaultFix(error) }));
}

/** Prints `error` and sets the exit code. `args` is the command line, which may have failed to parse. */
export function reportError(error: unknown, args: string[]): void {
  const isParseError = error instanceof CommanderError;
  if (isParseError && error.exitCode === 0) return;
  process.exitCode = isParseError || error instanceof UsageError ? EXIT.usage : EXIT.failure;
  // Commander has printed its own message.
  if (!isParseError) printNote(formatError(error));
  for (let cause = error; cause instanceof Error; cause = cause.cause) logDebug(cause.stack ?? cause.message);

  const options = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (!options.includes("--json") || hasPrintedResult()) return;
  const details = listErrorDetails(isParseError ? new UsageError(error.message.replace(/^error: /, "")) : error);
  print(JSON.stringify({ ok: false, errors: withFixes(details), log: getLogPath() }, null, 2));
}
