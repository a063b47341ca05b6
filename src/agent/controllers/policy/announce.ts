/**
 * Other nodes learn a pod's address from the API, and the kubelet reports it only after the first container has started.
 * Until then they would drop connections that a policy admits.
 */
import { isEqual } from "es-toolkit";
import type { Kube } from "../../../kube/client.ts";
import { ADDRESS_CONDITION, type Pod } from "../../../policy/model.ts";
import { isPeer, type PolicyState } from "../../../policy/semantics.ts";
import { waitFor } from "../../../util/wait.ts";
import { createFailureLogger } from "../reconcile.ts";
import type { Attachment } from "./attachments.ts";
import { type Cluster, findAttachedPod } from "./placement.ts";

const WATCH_EVENT_TIMEOUT_SECONDS = 3;

const logFailure = createFailureLogger("announcing a pod's addresses");

function isIngressPeer(state: PolicyState, pod: Pod): boolean {
  return state.policies.some((policy) =>
    policy.ingress?.some(({ peers }) => peers.some((peer) => isPeer(state, policy, peer, { pod }))),
  );
}

/** Never throws: after a failure, other nodes only deny allowed traffic until the kubelet reports the addresses. */
export async function announceAddresses(
  kubeletClient: Kube,
  attachment: Attachment,
  readCluster: () => (Cluster & PolicyState) | undefined,
): Promise<void> {
  const cluster = readCluster();
  const pod = cluster && findAttachedPod(attachment, cluster);
  if (!pod || isEqual(pod.addresses, attachment.addresses) || !isIngressPeer(cluster, pod)) return;
  const condition = { type: ADDRESS_CONDITION, status: "True", message: attachment.addresses.join(",") };
  try {
    await kubeletClient.request({
      method: "PATCH",
      path: `/api/v1/namespaces/${pod.namespace}/pods/${pod.name}/status`,
      contentType: "application/strategic-merge-patch+json",
      body: { metadata: { uid: pod.uid }, status: { conditions: [condition] } },
    });
    // The other agents get the event when this one does.
    await waitFor("the pod watch", { timeoutSeconds: WATCH_EVENT_TIMEOUT_SECONDS }, async () => {
      if (readCluster()?.pods.get(attachment.pod)?.addresses.length === 0)
        throw new Error(`pod ${attachment.pod} has no address`);
    });
    logFailure();
  } catch (error) {
    logFailure(error);
  }
}
