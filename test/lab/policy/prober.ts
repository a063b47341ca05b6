import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Port } from "../../../src/policy/model.ts";
import { stopProcess } from "../support/api-server.ts";

export interface Probe extends Port {
  host: string;
  address: string;
  sourcePort?: number;
}

export interface Outcome {
  /** The source address that the receiver saw, if the packet arrived. */
  seen: string | null;
  responded: boolean;
}

/** Drives prober.py, which describes the calls. */
export class Prober {
  private readonly child = spawn("python3", [fileURLToPath(new URL("prober.py", import.meta.url))], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  private readonly responses = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();

  async call<T = void>(name: string, parameters: object = {}): Promise<T> {
    this.child.stdin.write(`${JSON.stringify([name, parameters])}\n`);
    const { result, error } = JSON.parse((await this.responses.next()).value);
    if (error) throw new Error(error);
    return result;
  }

  /** The kernel carries a packet between namespaces while it is being sent, so a short timeout means a drop. */
  probe(probes: Probe[], idleTimeoutSeconds = 0.02): Promise<Outcome[]> {
    return this.call("probe", { probes, quiet: idleTimeoutSeconds });
  }

  stop(): Promise<void> {
    return stopProcess(this.child);
  }
}

export function getVerdict({ seen, responded }: Outcome): "open" | "closed" | "one way" {
  return responded ? "open" : seen ? "one way" : "closed";
}
