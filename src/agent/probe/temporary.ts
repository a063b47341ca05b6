/**
 * Host state that must not outlive the agent. A shell waits on a pipe from the agent and cleans up when that closes,
 * which also happens if the agent is killed.
 */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { loadRules } from "../nftables.ts";

export interface Guarded {
  child: ChildProcessWithoutNullStreams;
  /** Cleans up now, and waits until that is done. */
  release(): Promise<void>;
}

const WAIT_FOR_AGENT = 'trap "" HUP INT TERM PIPE; read -r _';

function spawnGuard(script: string, command: string[]): Guarded {
  const child = spawn("sh", ["-c", script, "hawser-cleanup", ...command], { detached: true });
  const closed = new Promise<void>((resolve) => child.on("close", () => resolve()).on("error", () => resolve()));
  child.stdin.on("error", () => {});
  return {
    child,
    release() {
      child.stdin.end();
      return closed;
    },
  };
}

/** Runs `command` until it is released or the agent ends. */
export function spawnTemporaryProcess(command: string[]): Guarded {
  return spawnGuard(`"$@" & ${WAIT_FOR_AGENT}; kill $!`, command);
}

/** Loads a table of the `inet` family. Returns a function that deletes it. */
export async function loadTemporaryTable(name: string, body: string): Promise<() => Promise<void>> {
  const { release } = spawnGuard(`${WAIT_FOR_AGENT}; "$@" >/dev/null 2>&1`, ["nft", "delete", "table", "inet", name]);
  await loadRules(`table inet ${name} {\n${body}\n}\n`, { isUninterruptible: true }).catch(async (error) => {
    await release();
    throw error;
  });
  return release;
}
