/** A command in a pod, with the streams of a child process. */
import { PassThrough, Writable } from "node:stream";
import { HawserError } from "../util/errors.ts";
import type { RemoteProcess } from "../util/remote-process.ts";
import type { Endpoint } from "./https.ts";
import { CHANNELS, openExecSocket, type PodRef, readPodResponse } from "./pod-access.ts";

/** Only this version of the protocol can close stdin alone. Kubernetes has it from 1.30. */
const HALF_CLOSE_PROTOCOL = "v5.channel.k8s.io";
const STDERR_TAIL_LENGTH = 4000;

/** The API server could not open the session, usually because it cannot reach the kubelet. */
export class ExecOpenError extends HawserError {}

export async function spawnInPod(
  endpoint: Endpoint,
  request: PodRef & { command: string[]; timeoutSeconds: number },
): Promise<RemoteProcess> {
  const socket = await openExecSocket(endpoint, request, {
    streams: ["stdin", "stdout", "stderr"],
    protocols: [HALF_CLOSE_PROTOCOL],
    handshakeTimeoutSeconds: request.timeoutSeconds,
  });
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const stdin = new Writable({
    write: (chunk: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(CHANNELS.stdin), chunk]), done),
    final(done) {
      if (socket.protocol === HALF_CLOSE_PROTOCOL) socket.send(Buffer.of(CHANNELS.close, CHANNELS.stdin), () => {});
      else socket.close();
      done();
    },
  }).on("error", () => {});
  let stderrTail = "";
  stderr.on("data", (chunk) => {
    stderrTail = (stderrTail + chunk).slice(-STDERR_TAIL_LENGTH);
  });
  socket.on("message", (frame: Buffer) => {
    if (frame[0] === CHANNELS.stdout) stdout.write(frame.subarray(1));
    else if (frame[0] === CHANNELS.stderr) stderr.write(frame.subarray(1));
  });
  const ended = new Promise<string>((resolve) =>
    socket.on("close", () => {
      stdin.destroy();
      stdout.end();
      resolve(stderrTail);
    }),
  );
  await new Promise((resolve, reject) => {
    socket.on("open", resolve).on("error", (error) => reject(new ExecOpenError(`pods/exec failed: ${error.message}`)));
    socket.on("unexpected-response", async (_, response) => {
      const result = await readPodResponse(response);
      const message = `pods/exec failed: ${"problem" in result ? result.problem : "the connection was not upgraded"}`;
      reject("problem" in result && result.isUnreachable ? new ExecOpenError(message) : new HawserError(message));
      socket.terminate();
    });
  });
  return { child: { stdin, stdout, stderr, kill: () => socket.terminate() }, ended };
}
