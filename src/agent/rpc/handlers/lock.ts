import { spawnSync } from "node:child_process";
import { closeSync, fstatSync, ftruncateSync, openSync, rmSync, writeSync } from "node:fs";
import { PATHS } from "../../../protocol/paths.ts";
import { HawserError } from "../../../util/errors.ts";
import { readText } from "../../files.ts";

const CONFLICT_EXIT_CODE = 75;

/**
 * Acquires this host's part of the cluster lock, or returns its holder. The kernel releases it when this process exits,
 * which it does when the connection closes or its lease expires.
 */
export function lock({ holder }: { holder: string }): { heldBy?: string } {
  const descriptor = openSync(PATHS.lock, "a", 0o600);
  // The short wait lets a run that was just interrupted finish exiting. Blocking keeps later calls behind this one.
  const args = ["--wait", "1", "--conflict-exit-code", String(CONFLICT_EXIT_CODE), "3"];
  const { status, error, stderr } = spawnSync("flock", args, { stdio: ["ignore", "ignore", "pipe", descriptor] });
  if (status === 0 && fstatSync(descriptor).nlink === 0) {
    // Its holder removed the file on exit, so this lock would exclude nobody.
    closeSync(descriptor);
    return lock({ holder });
  }
  if (status === 0) {
    process.once("exit", () => rmSync(PATHS.lock, { force: true }));
    ftruncateSync(descriptor);
    writeSync(descriptor, holder);
    return {};
  }
  closeSync(descriptor);
  if (status !== CONFLICT_EXIT_CODE) throw new HawserError(`flock failed: ${error?.message ?? stderr}`);
  return { heldBy: readText(PATHS.lock) || "another run" };
}
