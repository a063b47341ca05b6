import { EXIT } from "./exit.ts";
import type { JsonOptions } from "./options.ts";

let hasPrinted = false;
let noteListener: ((text: string) => void) | undefined;

export const hasPrintedResult = (): boolean => hasPrinted;

export function subscribeToNotes(listener: (text: string) => void): void {
  noteListener = listener;
}

/** A reader such as `head` may close the pipe early. EPIPE must not abort a run that is changing hosts. */
export function guardStreams(): void {
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code === "EPIPE") return;
      process.exitCode = EXIT.failure;
      if (stream === process.stdout) printNote(`Cannot write the output: ${error.message}`);
    });
  }
}

/** Results go to standard output. */
export function print(text: string): void {
  hasPrinted ||= text !== "";
  if (text !== "") process.stdout.write(text.endsWith("\n") ? text : `${text}\n`);
}

/** Progress, warnings and errors go to standard error. */
export function printNote(text: string): void {
  process.stderr.write(`${text}\n`);
  noteListener?.(text);
}

export function printResult<T>(options: JsonOptions, result: T, formatText: (result: T) => string): void {
  print(options.json ? JSON.stringify(result, null, 2) : formatText(result));
}
