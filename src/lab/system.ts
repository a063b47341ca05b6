import { execa } from "execa";
import { HawserError } from "../util/errors.ts";

export type Report = (message: string) => void;

const SETUP_FIX = "Install what the lab needs: run scripts/setup.sh in Hawser's source directory, or see docs/lab.md.";

/** Runs an executable on this machine and returns its standard output. */
export async function runCommand(
  executable: string,
  args: readonly string[],
  options: { input?: string; cwd?: string } = {},
): Promise<string> {
  const result = await execa(executable, args, { ...options, stdin: options.input ? "pipe" : "ignore", reject: false });
  if (result.code === "ENOENT") throw new HawserError(`${executable} is not installed.`, { fix: SETUP_FIX });
  if (result.failed) {
    const stderr = result.stderr.trim().split("\n").slice(-15).join("\n");
    throw new HawserError(`${executable} failed: ${stderr || result.shortMessage}`, { cause: result });
  }
  return result.stdout;
}

export async function isInstalled(executable: string): Promise<boolean> {
  return (await execa(executable, ["--version"], { reject: false, stdin: "ignore" })).code !== "ENOENT";
}

export async function requireExecutables(executables: readonly string[]): Promise<void> {
  const found = await Promise.all(executables.map(isInstalled));
  const missing = executables.filter((_, index) => !found[index]);
  if (missing.length > 0) throw new HawserError(`The lab needs ${missing.join(", ")}.`, { fix: SETUP_FIX });
}

export function requireRoot(): void {
  if (process.platform !== "linux") throw new HawserError("The lab runs only on Linux.", { fix: "Use a Linux VM." });
  if (process.getuid?.() !== 0) throw new HawserError("The lab needs root.", { fix: "Run the command with sudo." });
}

export async function removeTree(path: string): Promise<void> {
  await runCommand("rm", ["--recursive", "--force", "--one-file-system", "--", path]);
}

/** Like `Promise.all`, but a failure leaves no sibling still running behind the clean-up that follows. */
export async function awaitAllSettled<T extends readonly unknown[] | []>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Kills `pid`, which may already have exited. */
export function killProcess(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
