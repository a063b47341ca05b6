import { once } from "node:events";
import type { Writable } from "node:stream";
import type { Launched } from "../agent/rpc/client.ts";
import { toArch } from "../artifacts/architecture.ts";
import { requireDownloadTrust } from "../artifacts/trust.ts";
import type { Artifact } from "../artifacts/types.ts";
import { formatDownloadResponse, getBootstrapArguments } from "../blueprint/bootstrap.ts";
import { FrameReader } from "../protocol/frames.ts";
import { READY } from "../protocol/rpc.ts";
import type { Ssh, SshTarget } from "../ssh/client.ts";
import { explainSshFailure } from "../ssh/errors.ts";
import { HawserError, withDefaultCode } from "../util/errors.ts";
import type { RemoteProcess } from "../util/remote-process.ts";
import { loadAgentPackage } from "./agent-package.ts";
import type { ArtifactProvider } from "./artifact-provider.ts";

const PASSWORD_PROMPT = "hawser-sudo-password:";

/** Uses the absolute path /bin/sh, since `secure_path` may not include it. */
const AS_ROOT = `[ "$(id -u)" = 0 ] || set -- sudo -S -p ${PASSWORD_PROMPT} "$@"; exec "$@"`;

export interface LaunchOptions {
  signal: AbortSignal;
  newKey?: boolean;
  /** The version of Node.js to run on, in place of the one that the host has. */
  runtime?: string;
}

/** Logs in, becomes root, and responds to the bootstrap script until the agent runs. */
export async function launchAgent(
  ssh: { run(...args: Parameters<Ssh["run"]>): Promise<RemoteProcess> },
  artifactProvider: ArtifactProvider,
  target: SshTarget,
  { signal, newKey, runtime = artifactProvider.requestedRuntime }: LaunchOptions,
): Promise<Launched> {
  const { agent, script, agentSum } = loadAgentPackage();
  const version = runtime ?? artifactProvider.getDefaultRuntime();
  const args = getBootstrapArguments({ agentSum, version, isExact: runtime !== undefined, mode: "session" });
  const command = `/bin/sh -c '${AS_ROOT}' hawser /bin/sh -c '${script}' hawser ${args.join(" ")}`;
  const process = await ssh.run(target, command, { newKey });
  const { child, ended } = process;
  let failure: unknown;
  const fail = (error: unknown): void => {
    failure ??= error;
    child.kill();
  };
  const abort = (): void => fail(signal.reason);
  signal.addEventListener("abort", abort);
  if (signal.aborted) abort();
  const respondToSudo = createSudoResponder(target, artifactProvider, child.stdin, fail);
  child.stderr.on("data", respondToSudo);

  const reader = new FrameReader(child.stdout);
  try {
    // Other lines come from the user's login scripts.
    for (let line = await reader.line(); line !== undefined; line = await reader.line()) {
      if (line.endsWith(READY)) return { ...process, reader };
      const [, machine, downloadSupport] = /hawser: runtime (\S+) (yes|no)$/.exec(line) ?? [];
      if (machine)
        await sendRuntime(
          child.stdin,
          artifactProvider,
          artifactProvider.getRuntimeArtifact(toArch(machine), version),
          downloadSupport === "yes",
        );
      else if (line.endsWith("hawser: agent"))
        child.stdin.write(Buffer.concat([Buffer.from(`${agent.length}\n`), agent]));
    }
  } catch (error) {
    // A broken pipe only means that the script has failed; its stderr has the reason.
    if (error instanceof HawserError) fail(error);
    child.stdin.end();
    child.stdout.resume();
  } finally {
    signal.removeEventListener("abort", abort);
    child.stderr.off("data", respondToSudo);
  }
  const stderr = (await ended).replaceAll(PASSWORD_PROMPT, "");
  throw withDefaultCode("ssh-failed", failure) ?? explainSshFailure(stderr, target);
}

function createSudoResponder(
  { ssh }: SshTarget,
  artifactProvider: ArtifactProvider,
  stdin: Writable,
  fail: (error: unknown) => void,
): (chunk: Buffer) => void {
  let stderr = "";
  let hasSentPassword = false;
  return (chunk) => {
    stderr += chunk;
    if (!stderr.includes(PASSWORD_PROMPT)) return;
    stderr = "";
    try {
      if (!ssh.sudoPassword) {
        throw new HawserError("sudo asks for a password", {
          fix: "Set ssh.sudoPassword, or allow the user sudo without one.",
        });
      }
      if (hasSentPassword)
        throw new HawserError("sudo refused the password", { fix: "Check what ssh.sudoPassword refers to." });
      hasSentPassword = true;
      stdin.write(`${artifactProvider.secret(ssh.sudoPassword)}\n`);
    } catch (error) {
      fail(error);
    }
  };
}

async function sendRuntime(
  stdin: Writable,
  artifactProvider: ArtifactProvider,
  artifact: Artifact,
  canDownload: boolean,
): Promise<void> {
  if (canDownload && !artifactProvider.bundle) {
    requireDownloadTrust(artifact);
    stdin.write(formatDownloadResponse(artifact, artifactProvider.access()));
    return;
  }
  const blob = await artifactProvider.getBlob(artifact);
  stdin.write(`upload\n${blob.sha256}\n${blob.size}\n`);
  const closed = new AbortController();
  stdin.once("close", () => closed.abort());
  for await (const chunk of blob.read()) {
    if (!stdin.write(chunk)) await once(stdin, "drain", { signal: closed.signal });
  }
}
