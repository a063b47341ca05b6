import { FrameReader, writeFrame } from "../../protocol/frames.ts";
import { type Call, LEASE_MS, READY, type Reply } from "../../protocol/rpc.ts";
import { subscribeToDebug } from "../../util/debug.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import { abortCommands } from "../command.ts";
import * as operations from "./handlers/index.ts";

type Operation = (input: never, payload: Buffer) => unknown;

/** Handles one operator's calls, which may overlap, until the connection closes or is idle for `LEASE_MS`. */
export async function serveSession(): Promise<void> {
  process.umask(0o022);
  process.stdout.on("error", () => process.stdin.destroy());
  const lease = setTimeout(() => process.stdin.destroy(), LEASE_MS);
  const reader = new FrameReader(process.stdin);
  const pendingCalls = new Set<Promise<void>>();
  process.stdin.on("readable", () => lease.refresh());
  process.stdout.write(`${READY}\n`);
  subscribeToDebug((debug) => writeFrame(process.stdout, { id: -1, debug } satisfies Reply));

  for (;;) {
    const frame = await reader.frame<Call>().catch(() => undefined);
    if (!frame) break;
    const pendingCall = handleCall(frame.message, frame.payload).finally(() => pendingCalls.delete(pendingCall));
    pendingCalls.add(pendingCall);
  }
  // The lock is held until the process ends, so the next run never overlaps with what is left of this one.
  abortCommands();
  await Promise.all(pendingCalls);
  process.exit(0);
}

async function handleCall({ id, operation, input }: Call, payload: Buffer): Promise<void> {
  const handlers: Record<string, Operation> = operations;
  try {
    const result = await handlers[operation]?.(input as never, payload);
    if (Buffer.isBuffer(result)) writeFrame(process.stdout, { id } satisfies Reply, result);
    else writeFrame(process.stdout, { id, result } satisfies Reply);
  } catch (error) {
    const message = getErrorMessage(error);
    const diskFullFix = /ENOSPC|no space left/i.test(message)
      ? "The disk is full. Free some space, then run again."
      : undefined;
    const fix = diskFullFix ?? (error instanceof HawserError ? error.fix : undefined);
    writeFrame(process.stdout, { id, error: { message, fix } } satisfies Reply);
  }
}
