import { type FrameReader, writeFrame } from "../../protocol/frames.ts";
import { type Call, HEARTBEAT_MS, MAX_MISSED_HEARTBEATS, type Reply } from "../../protocol/rpc.ts";
import type { SshTarget } from "../../ssh/client.ts";
import { explainSshFailure } from "../../ssh/errors.ts";
import { logDebug, logProgress } from "../../util/debug.ts";
import { HawserError } from "../../util/errors.ts";
import type { RemoteProcess } from "../../util/remote-process.ts";
import type * as operations from "./handlers/index.ts";

type Operations = typeof operations;
export type Operation = keyof Operations;
type Arguments<Name extends Operation> = Parameters<Operations[Name]>;
export type Result<Name extends Operation> = Awaited<ReturnType<Operations[Name]>>;

const CLOSE_GRACE_MS = 5000;

/** A running agent at the other end of one SSH connection. Calls may overlap. */
export class Host {
  readonly name: string;
  /** Resolves to the reason once the connection has ended. */
  readonly lost: Promise<unknown>;

  private readonly pendingCalls = new Map<number, { resolve(result: unknown): void; reject(error: unknown): void }>();
  private nextId = 0;
  private missedHeartbeatCount = 0;
  private closeReason: unknown;
  readonly target: SshTarget;
  private readonly connection: Launched;

  constructor(target: SshTarget, connection: Launched) {
    this.target = target;
    this.connection = connection;
    this.name = target.name;
    const heartbeat = setInterval(() => this.sendHeartbeat(), HEARTBEAT_MS).unref();
    this.lost = this.receive().finally(() => clearInterval(heartbeat));
  }

  call<Name extends Operation>(operation: Name, ...[input, payload]: Arguments<Name>): Promise<Result<Name>> {
    if (this.closeReason) return Promise.reject(this.closeReason);
    const pending = new Promise<Result<Name>>((resolve, reject) =>
      this.pendingCalls.set(this.send(operation, input, payload), { resolve, reject }),
    );
    return logProgress(`${this.name}: ${operation}`, pending);
  }

  /** The agent then aborts its commands. Calls in flight fail with `reason`. */
  async close(reason: unknown = new HawserError("the connection was closed")): Promise<void> {
    this.end(reason);
    const { child } = this.connection;
    child.stdin.end();
    const killTimer = setTimeout(() => child.kill(), CLOSE_GRACE_MS);
    await this.lost;
    clearTimeout(killTimer);
  }

  private sendHeartbeat(): void {
    if (this.missedHeartbeatCount++ < MAX_MISSED_HEARTBEATS) {
      this.send("heartbeat", undefined);
      return;
    }
    const message = `the agent has not responded for ${(MAX_MISSED_HEARTBEATS * HEARTBEAT_MS) / 1000} s`;
    void this.close(
      new HawserError(message, { fix: "Look for a hung disk or mount in the host's `dmesg`, then run again." }),
    );
  }

  private send(operation: string, input: unknown, payload?: Buffer): number {
    const call: Call = { id: this.nextId++, operation, input };
    if (!this.closeReason) writeFrame(this.connection.child.stdin, call, payload);
    return call.id;
  }

  private async receive(): Promise<unknown> {
    const { reader, ended } = this.connection;
    for (;;) {
      const frame = await reader.frame<Reply>().catch(() => undefined);
      if (!frame) break;
      this.missedHeartbeatCount = 0;
      const { id, result, error, debug } = frame.message;
      if (debug) logDebug(`${this.name}: ${debug}`);
      const caller = this.pendingCalls.get(id);
      this.pendingCalls.delete(id);
      if (error) caller?.reject(new HawserError(error.message, { fix: error.fix, code: "host-operation-failed" }));
      else caller?.resolve(frame.payload.length > 0 ? frame.payload : result);
    }
    this.connection.child.stdin.end();
    this.end(explainSshFailure(await ended, this.target));
    return this.closeReason;
  }

  private end(reason: unknown): void {
    this.closeReason ??= reason;
    for (const caller of this.pendingCalls.values()) caller.reject(this.closeReason);
    this.pendingCalls.clear();
  }
}

export interface Launched extends RemoteProcess {
  reader: FrameReader;
}
