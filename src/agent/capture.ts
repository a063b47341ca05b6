import { spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { signal } from "./command.ts";

/** How long output may follow the command's exit. A daemon that it started can keep the pipes open for ever. */
const DRAIN_MS = 500;

export interface CaptureRequest {
  command: string[];
  timeoutSeconds: number;
  /** For each stream. The end is retained. */
  maxBytes: number;
}

export interface CapturedOutput {
  /** Null if the command did not start, or was ended by a signal. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
  isTruncated: boolean;
  /** Why `exitCode` is null. */
  error?: string;
}

/** Runs `command` without a shell or standard input. A timeout or a disconnection kills its whole process group. */
export async function captureCommand({ command, timeoutSeconds, maxBytes }: CaptureRequest): Promise<CapturedOutput> {
  signal.throwIfAborted();
  const [executable = "", ...args] = command;
  const child = spawn(executable, args, { cwd: "/", detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const [stdout, stderr] = [collectTail(child.stdout, maxBytes), collectTail(child.stderr, maxBytes)];
  let error: string | undefined;
  const kill = (reason: string): void => {
    error ??= reason;
    try {
      if (child.pid) process.kill(-child.pid, "SIGKILL");
    } catch {
      // The process group has already ended.
    }
  };
  const { promise: ended, resolve } = Promise.withResolvers<void>();
  // A process in uninterruptible sleep, as on a hung mount, survives SIGKILL.
  const stop = (reason: string): void => {
    kill(reason);
    setTimeout(resolve, DRAIN_MS);
  };
  const abort = (): void => stop("the connection has ended");
  const timer = setTimeout(() => stop(`timed out after ${timeoutSeconds} s`), timeoutSeconds * 1000);
  signal.addEventListener("abort", abort);
  child.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    error = code === "ENOENT" ? `${executable} was not found` : message;
    resolve();
  });
  child.on("exit", () => {
    clearTimeout(timer);
    setTimeout(resolve, DRAIN_MS).unref();
  });
  child.on("close", () => resolve());
  await ended;
  clearTimeout(timer);
  signal.removeEventListener("abort", abort);
  if (child.signalCode) error ??= `ended by ${child.signalCode}`;
  const [output, errorOutput] = [stdout.finish(), stderr.finish()];
  return {
    exitCode: error ? null : child.exitCode,
    stdout: output.text,
    stderr: errorOutput.text,
    isTruncated: output.isTruncated || errorOutput.isTruncated,
    error,
  };
}

function collectTail(stream: Readable, maxBytes: number): { finish(): { text: string; isTruncated: boolean } } {
  const chunks: Buffer[] = [];
  let [retainedBytes, totalBytes] = [0, 0];
  stream.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    retainedBytes += chunk.length;
    totalBytes += chunk.length;
    while (retainedBytes - (chunks[0]?.length ?? 0) >= maxBytes) retainedBytes -= chunks.shift()?.length ?? 0;
  });
  return {
    finish: () => {
      stream.destroy();
      return { text: Buffer.concat(chunks).subarray(-maxBytes).toString(), isTruncated: totalBytes > maxBytes };
    },
  };
}
