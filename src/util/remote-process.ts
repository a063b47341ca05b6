import type { Readable, Writable } from "node:stream";

/** A command on another machine, whether it was started through SSH or in a pod. */
export interface RemoteProcess {
  child: { stdin: Writable; stdout: Readable; stderr: Readable; kill(): unknown };
  /** Resolves to the tail of stderr once the process has exited. */
  ended: Promise<string>;
}
