import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { Host } from "../agent/rpc/client.ts";
import { Ssh, type SshTarget } from "../ssh/client.ts";
import { HawserError } from "../util/errors.ts";
import type { ArtifactProvider } from "./artifact-provider.ts";
import { type LaunchOptions, launchAgent } from "./launch-agent.ts";

const MAX_CONCURRENT_LOGINS = 64;

/** One run's connections. Aborting it closes them all, which stops whatever the agents are doing. */
export class ConnectionPool {
  readonly signal: AbortSignal;
  readonly ssh = new Ssh();
  private readonly controller = new AbortController();
  private readonly hosts = new Map<string, Host>();
  private readonly opened: Promise<Host>[] = [];
  private readonly limit = pLimit(MAX_CONCURRENT_LOGINS);
  readonly artifactProvider: ArtifactProvider;

  constructor(artifactProvider: ArtifactProvider, signal?: AbortSignal) {
    this.artifactProvider = artifactProvider;
    this.signal = signal ? AbortSignal.any([signal, this.controller.signal]) : this.controller.signal;
    setMaxListeners(0, this.signal);
  }

  /** Opens a new session, in addition to any that the host already has. */
  login(target: SshTarget, options: Omit<LaunchOptions, "signal"> = {}): Promise<Host> {
    const pending = this.limit(async () => {
      this.signal.throwIfAborted();
      const host = new Host(
        target,
        await launchAgent(this.ssh, this.artifactProvider, target, { ...options, signal: this.signal }),
      );
      const close = (): void => void host.close(this.signal.reason);
      if (this.signal.aborted) close();
      else this.signal.addEventListener("abort", close);
      return host;
    });
    this.opened.push(pending);
    return pending;
  }

  async connect(target: SshTarget, options?: { newKey?: boolean }): Promise<Host> {
    const host = await this.login(target, options);
    this.hosts.set(target.name, host);
    return host;
  }

  has(name: string): boolean {
    return this.hosts.has(name);
  }

  host(name: string): Host {
    const host = this.hosts.get(name);
    if (!host) throw new HawserError(`${name} is not connected`);
    return host;
  }

  abort(reason: unknown): void {
    this.controller.abort(reason);
  }

  async close(): Promise<void> {
    this.abort(new HawserError("the run has ended"));
    await Promise.allSettled(this.opened.map(async (host) => (await host).lost));
    await this.ssh.close();
  }
}
