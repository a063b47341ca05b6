/** Short-lived privileged pods, through which commands run on the hosts. */
import pLimit from "p-limit";
import type { PodRef } from "../../kube/pod-access.ts";
import type { Access } from "./access.ts";
import { createObject, type DeployOptions, MAX_CONCURRENT_REQUESTS, type PodState, waitForPods } from "./deploy.ts";
import { buildHostPod, getPodName } from "./workload.ts";

/** Runs a command in the namespaces of the host's init process. It stays in the pod's cgroup, and so ends with the pod. */
export const toHostCommand = (script: string): string[] => [
  ...["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "--"],
  ...["/bin/sh", "-c", script],
];

/** `namespace` must allow privileged pods. Returns each node's pod and its state. */
export async function startHostPods(
  access: Access,
  namespace: string,
  options: DeployOptions,
): Promise<Map<string, { pod: PodRef; state: PodState }>> {
  await pLimit(MAX_CONCURRENT_REQUESTS).map(options.nodes, (node, index) =>
    createObject(access.kube, `/api/v1/namespaces/${namespace}/pods`, buildHostPod(index, node, options.image)),
  );
  const { pods } = await waitForPods(access, namespace, options, ["host"]);
  return new Map(
    [...pods].map(([node, { index, state }]) => [node, { pod: { namespace, name: getPodName("host", index) }, state }]),
  );
}
