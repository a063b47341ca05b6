/**
 * The CRI calls that Hawser makes to containerd, as the kubelet would. A pull then uses containerd's mirrors, CA and
 * proxy, with no password in a process list; removing a pod also tears down its network.
 */

import { once } from "node:events";
import type { IncomingHttpHeaders } from "node:http2";
import { connect as connectSocket } from "node:net";
import type { Login } from "../artifacts/access.ts";
import { getRegistryApiHost, parseImageReference } from "../artifacts/image-reference.ts";
import { PATHS } from "../protocol/paths.ts";
import { runCommand, signal, splitLines, tryCommand } from "./command.ts";

export function runCtr(...args: string[]): Promise<string> {
  return runCommand("ctr", ["--address", PATHS.criSocket, "--connect-timeout", "2s", "--namespace", "k8s.io", ...args]);
}

export function pullThroughCri(reference: string, login: Login | undefined): Promise<void> {
  // Without a server address, containerd would offer the login to the registry's mirrors too.
  const server = `https://${getRegistryApiHost(parseImageReference(reference).registry)}`;
  const auth = login
    ? [encodeField(2, encodeField(1, login.username), encodeField(2, login.password), encodeField(4, server))]
    : [];
  return callCri("ImageService/PullImage", encodeField(1, encodeField(1, reference)), ...auth);
}

export function checkRuntime(): Promise<void> {
  return callCri("RuntimeService/Status");
}

/** Removes every pod, but no container of any other client of this containerd. */
export async function removePods(): Promise<void> {
  const listContainers = async (...filter: string[]): Promise<string[]> =>
    splitLines(await runCtr("containers", "list", "--quiet", ...filter));
  const sandboxes = await listContainers('labels."io.cri-containerd.kind"==sandbox');
  await Promise.allSettled(sandboxes.map((id) => callCri("RuntimeService/RemovePodSandbox", encodeField(1, id))));
  // The remaining containers have a network plugin that no longer responds.
  for (const id of await listContainers()) {
    await runCtr("tasks", "delete", "--force", id).catch(() => "");
    if (sandboxes.includes(id)) await removeNetworkNamespace(id);
    await runCtr("containers", "delete", id);
  }
}

/** containerd keeps it mounted if the CNI plugin fails, as Calico's does once the API is gone. */
async function removeNetworkNamespace(sandboxId: string): Promise<void> {
  const spec = await runCtr("containers", "info", "--spec", sandboxId);
  const name = /"(?:\/var)?\/run\/netns\/(cni-[\w-]+)"/.exec(spec)?.[1];
  if (name) await tryCommand("ip", ["netns", "delete", name]);
}

/** A length-delimited protocol buffer field, the only kind that these requests have. */
function encodeField(number: number, ...parts: (string | Buffer)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const header = [(number << 3) | 2];
  let length = body.length;
  for (; length > 127; length >>= 7) header.push((length & 127) | 128);
  return Buffer.concat([Buffer.from([...header, length]), body]);
}

async function callCri(method: string, ...fields: Buffer[]): Promise<void> {
  const { connect } = await import("node:http2");
  // A failure of the session reaches its stream too.
  const session = connect("http://localhost", { createConnection: () => connectSocket(PATHS.criSocket) }).on(
    "error",
    () => {},
  );
  try {
    const message = Buffer.concat([Buffer.alloc(5), ...fields]);
    message.writeUInt32BE(message.length - 5, 1);
    const headers = {
      ":method": "POST",
      ":path": `/runtime.v1.${method}`,
      "content-type": "application/grpc",
      te: "trailers",
    };
    const stream = session.request(headers, { signal });
    const responseHeaders: IncomingHttpHeaders = {};
    for (const event of ["response", "trailers"])
      stream.on(event, (received) => Object.assign(responseHeaders, received));
    await once(stream.end(message).resume(), "close");
    if (responseHeaders["grpc-status"] !== "0")
      throw new Error(decodeURIComponent(String(responseHeaders["grpc-message"] ?? `${method} returned no response`)));
  } finally {
    session.destroy();
  }
}

/** The IDs of the running containers in kube-system that have one of `names`. */
export async function listRunningContainers(...names: string[]): Promise<string[]> {
  // Without a filter, ctr would list every container.
  if (names.length === 0) return [];
  const filters = names.map(
    (name) => `labels."io.kubernetes.container.name"==${name},labels."io.kubernetes.pod.namespace"==kube-system`,
  );
  return (await listRunningTasks(filters)).map(({ id }) => id);
}

async function listRunningTasks(filters: string[]): Promise<{ id: string; pid: string }[]> {
  const [ids, tasks] = await Promise.all([
    runCtr("containers", "list", "--quiet", ...filters),
    runCtr("tasks", "list"),
  ]);
  const matchingIds = new Set(splitLines(ids));
  return splitLines(tasks).flatMap((row) => {
    const [id = "", pid = "", status] = row.split(/\s+/);
    return matchingIds.has(id) && status === "RUNNING" ? { id, pid } : [];
  });
}

export async function isSandboxRunning(id: string): Promise<boolean> {
  return (await listRunningTasks([`id==${id}`])).length > 0;
}

/** The process ID of a pod's sandbox, or of one of its containers. Throws if none runs. */
export async function findPodProcess(podUid: string, kind: "sandbox" | "container"): Promise<string> {
  const filter = `labels."io.kubernetes.pod.uid"==${podUid},labels."io.cri-containerd.kind"==${kind}`;
  const [task] = await listRunningTasks([filter]);
  if (!task) throw new Error(`pod ${podUid} has no running ${kind}`);
  return task.pid;
}

export function signalContainer(id: string, name: string): Promise<string> {
  return runCtr("tasks", "kill", "--signal", name, id);
}
