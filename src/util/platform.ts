import { UsageError } from "./errors.ts";

/** Windows' OpenSSH cannot share a connection, and Hawser relies on POSIX paths and signals. */
export function requirePosix(action: string, platform: NodeJS.Platform = process.platform): void {
  if (platform !== "win32") return;
  throw new UsageError(`Hawser cannot ${action} on native Windows.`, { fix: "Run it in WSL, or on Linux or macOS." });
}
