/** The pod that the health gate starts on a node. */
import type { CoreV1Event, V1NetworkPolicy, V1Node, V1Pod } from "@kubernetes/client-node";
import { getPinnedImage } from "../../artifacts/catalog.ts";
import { buildRestrictedContext, SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import { hasStatus, withQuery } from "../../kube/client.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { type WaitOptions, waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";

const LABELS = { "app.kubernetes.io/name": "hawser-health-gate" };
const PODS_PATH = `/api/v1/namespaces/${SYSTEM_NAMESPACE}/pods`;
const POLICIES_PATH = `/apis/networking.k8s.io/v1/namespaces/${SYSTEM_NAMESPACE}/networkpolicies`;
const PAUSE_USER_ID = 65535;
/** A network plugin may fail the first sandbox while it reconnects. The kubelet retries within this period. */
const WARNING_GRACE_MS = 20_000;

const getPodName = (nodeName: string): string => `hawser-health-gate-${nodeName}`;

/** The pod has no priority and no requests, so that it preempts no other pod. */
function buildPod({ spec }: Run, { metadata: { name = "", uid } = {} }: V1Node): KubeObject {
  // With a controller, a pod that an interrupted run has left blocks no drain.
  const ownerReferences = [{ apiVersion: "v1", kind: "Node", name, uid, controller: true }];
  const metadata = { name: getPodName(name), namespace: SYSTEM_NAMESPACE, labels: LABELS, ownerReferences };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata,
    spec: {
      nodeName: name,
      restartPolicy: "Never",
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 1,
      tolerations: [{ operator: "Exists" }],
      containers: [
        {
          name: "pause",
          image: getPinnedImage(spec, "pause"),
          imagePullPolicy: "IfNotPresent",
          securityContext: buildRestrictedContext(PAUSE_USER_ID),
        },
      ],
    },
  };
}

/** An operator's default-deny policy would otherwise fail the gate. */
async function allowEgress({ kube }: Run, pod: V1Pod): Promise<void> {
  const policies = await kube.list<V1NetworkPolicy>(POLICIES_PATH);
  if (!policies.some(({ spec }) => spec?.policyTypes?.includes("Egress"))) return;
  const { name = "", uid } = pod.metadata ?? {};
  const metadata = {
    name,
    namespace: SYSTEM_NAMESPACE,
    ownerReferences: [{ apiVersion: "v1", kind: "Pod", name, uid }],
  };
  const spec = { podSelector: { matchLabels: LABELS }, policyTypes: ["Egress"], egress: [{}] };
  await kube.apply({ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec });
}

function readNode({ kube }: Run, nodeName: string): Promise<V1Node> {
  return kube.request({ method: "GET", path: `/api/v1/nodes/${nodeName}` });
}

export function deleteGatePod({ kube }: Run, nodeName: string): Promise<void> {
  return kube.remove(`${PODS_PATH}/${getPodName(nodeName)}`, { gracePeriodSeconds: 0 });
}

/** Returns the reason that the node would reject the pod even without the change. */
export async function findPodBlocker(run: Run, nodeName: string): Promise<string | undefined> {
  const fieldSelector = `spec.nodeName=${nodeName},status.phase!=Succeeded,status.phase!=Failed`;
  await deleteGatePod(run, nodeName);
  const [node, pods] = await Promise.all([
    readNode(run, nodeName),
    run.kube.listing(withQuery("/api/v1/pods", { fieldSelector }), () => true),
  ]);
  const pressure = node.status?.conditions?.find(({ type, status }) => type.endsWith("Pressure") && status === "True");
  if (pressure) return `the node has the condition ${pressure.type}`;
  if (pods.items.length >= Number(node.status?.allocatable?.pods)) return "the node runs its maximum number of pods";
  return run.kube.apply(buildPod(run, node), { dryRun: true }).then(
    () => undefined,
    (error) => (hasStatus(error, 400, 403, 422, 500) ? getErrorMessage(error) : Promise.reject(error)),
  );
}

/** Returns the UID of the running pod. */
export async function startGatePod(run: Run, nodeName: string, options: WaitOptions): Promise<string> {
  const isRejection = (error: unknown): boolean =>
    hasStatus(error, 400, 403, 422) || getErrorMessage(error).includes("database space exceeded");
  const uid = await waitFor("the API server to create a pod", { ...options, fatal: isRejection }, async () => {
    await deleteGatePod(run, nodeName);
    const pod = await run.kube.create<V1Pod>(PODS_PATH, buildPod(run, await readNode(run, nodeName)));
    await allowEgress(run, pod);
    return pod.metadata?.uid ?? "";
  });
  const eventsPath = withQuery(`/api/v1/namespaces/${SYSTEM_NAMESPACE}/events`, {
    fieldSelector: `involvedObject.uid=${uid},type=Warning`,
  });
  let firstWarningTime: number | undefined;
  const fatal = (error: unknown): boolean => error instanceof PodStartError;
  await waitFor("a new pod to start", { ...options, fatal }, async () => {
    const status = (await run.kube.get<V1Pod>(`${PODS_PATH}/${getPodName(nodeName)}`))?.status;
    if (status?.phase === "Running") return;
    if (status?.phase === "Failed")
      throw new PodStartError(status.message ?? status.containerStatuses?.[0]?.state?.terminated?.message);
    const warning = (await run.kube.list<CoreV1Event>(eventsPath)).at(-1)?.message;
    if (warning) firstWarningTime ??= performance.now();
    if (firstWarningTime && performance.now() - firstWarningTime > WARNING_GRACE_MS) throw new PodStartError(warning);
    throw new Error(warning ?? "the pod is Pending");
  });
  return uid;
}

class PodStartError extends HawserError {
  constructor(reason = "the pod has failed") {
    super(`a new pod does not start: ${reason}`);
  }
}
