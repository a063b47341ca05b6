/** Agents that are reached through privileged pods, in place of SSH. */
import pLimit from "p-limit";
import { Host } from "../agent/rpc/client.ts";
import { parseSpec } from "../blueprint/validate.ts";
import { toHostCommand } from "../diagnostics/pods/host-pods.ts";
import { spawnInPod } from "../kube/exec-stream.ts";
import type { Endpoint } from "../kube/https.ts";
import type { PodRef } from "../kube/pod-access.ts";
import type { Spec } from "../spec/index.ts";
import { HawserError } from "../util/errors.ts";
import type { RemoteProcess } from "../util/remote-process.ts";
import { ArtifactProvider } from "./artifact-provider.ts";
import { launchAgent } from "./launch-agent.ts";

const MAX_CONCURRENT_LAUNCHES = 64;
const EXEC_TIMEOUT_SECONDS = 10;
/** Includes the transfer of Node.js. */
const LAUNCH_TIMEOUT_SECONDS = 90;

export class PodAgents implements AsyncDisposable {
  private readonly limit = pLimit(MAX_CONCURRENT_LAUNCHES);
  private readonly hosts: Host[] = [];
  private readonly endpoint: Endpoint;
  private readonly defaults: Spec;
  private readonly artifactProvider: ArtifactProvider;

  private constructor(endpoint: Endpoint, defaults: Spec, artifactProvider: ArtifactProvider) {
    this.endpoint = endpoint;
    this.defaults = defaults;
    this.artifactProvider = artifactProvider;
  }

  /** A host without the agent's Node.js gets it from `bundle` or, without one, from its publisher. */
  static async create(endpoint: Endpoint, bundle: string | undefined): Promise<PodAgents> {
    // Only the default download settings are read from this spec. Its node is never contacted.
    const node = { name: "unused", address: "unused.invalid", roles: ["control-plane", "worker"] };
    const spec = parseSpec({ name: "host-access", nodes: [node] });
    const defaults = { ...spec, artifacts: { ...spec.artifacts, bundle } };
    return new PodAgents(endpoint, defaults, await ArtifactProvider.open(defaults));
  }

  /** Starts the agent on the host of `pod`. `signal` also ends the session. */
  launch(name: string, pod: PodRef, signal: AbortSignal): Promise<Host> {
    return this.limit(async () => {
      signal.throwIfAborted();
      const target = { name, address: name, ssh: this.defaults.ssh };
      const run = (_: unknown, script: string): Promise<RemoteProcess> =>
        spawnInPod(this.endpoint, { ...pod, command: toHostCommand(script), timeoutSeconds: EXEC_TIMEOUT_SECONDS });
      const timeout = AbortSignal.timeout(LAUNCH_TIMEOUT_SECONDS * 1000);
      const connection = await launchAgent({ run }, this.artifactProvider, target, {
        signal: AbortSignal.any([signal, timeout]),
      }).catch((error) => {
        throw timeout.aborted ? new HawserError(`the agent did not start within ${LAUNCH_TIMEOUT_SECONDS} s`) : error;
      });
      const host = new Host(target, connection);
      this.hosts.push(host);
      signal.addEventListener("abort", () => void host.close(signal.reason));
      return host;
    });
  }

  /** Waits for each agent to exit and remove its files, which the deletion of its pod would prevent. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.close()));
  }
}
