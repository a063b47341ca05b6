import { HawserError, UsageError } from "../util/errors.ts";
import type { YesOptions } from "./options.ts";

export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Asks on the terminal. Ctrl-C and Ctrl-D cancel the command. */
export async function askQuestion(question: string): Promise<string> {
  const { createInterface } = await import("node:readline");
  return new Promise((resolve, reject) => {
    const cancel = (): void => reject(new HawserError("\nCancelled.", { code: "cancelled" }));
    if (process.stdin.readableEnded) return cancel();
    const terminal = createInterface({ input: process.stdin, output: process.stderr }).on("close", cancel);
    terminal.question(question, (answer) => {
      resolve(answer.trim());
      terminal.close();
    });
  });
}

/** Throws if the user declines, or if there is no terminal and `options.yes` is not set. */
export async function requireConfirmation(question: string, options: YesOptions): Promise<void> {
  if (options.yes) return;
  if (!hasTerminal()) {
    throw new UsageError(`There is no terminal on which to ask: ${question}`, {
      fix: "Add --yes to go ahead.",
      code: "confirmation-required",
    });
  }
  if (!/^y(es)?$/i.test(await askQuestion(`${question} [y/N] `)))
    throw new HawserError("Cancelled.", { code: "cancelled" });
}
