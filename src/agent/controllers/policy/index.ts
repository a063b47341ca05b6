import { withQuery } from "../../../kube/client.ts";
import { toNamespace, toPod, toPolicy } from "../../../policy/model.ts";
import type { PolicyState } from "../../../policy/semantics.ts";
import type { PolicyConfig } from "../../../protocol/agent-config.ts";
import type { ControllerContext } from "../context.ts";
import { Admission } from "./admission.ts";
import { announceAddresses } from "./announce.ts";
import { readAttachments, watchAttachments } from "./attachments.ts";
import { Compiler } from "./compile.ts";
import { Loader } from "./loader.ts";
import { type Cluster, createPodLocator, findAttachedPod } from "./placement.ts";
import { buildPortTable } from "./port-table.ts";

/**
 * Pods have no connectivity while the tables are missing, so this is shorter than other controllers' drift interval.
 */
const REPAIR_INTERVAL_MS = 2000;
const UNFINISHED_PODS = withQuery("/api/v1/pods", { fieldSelector: "status.phase!=Succeeded,status.phase!=Failed" });

export function startPolicy(
  config: PolicyConfig,
  { kube, kubeletClient, nodes, watch, reconcile }: ControllerContext,
): void {
  const pods = watch(UNFINISHED_PODS, toPod);
  const namespaces = watch("/api/v1/namespaces", toNamespace);
  const policies = watch("/apis/networking.k8s.io/v1/networkpolicies", toPolicy);
  const compiler = new Compiler(config);
  const loader = new Loader();
  const locatePods = createPodLocator(config);
  const isDue = { sync: true, repair: true };

  function readCluster(): (Cluster & PolicyState) | undefined {
    if (!pods.current || !namespaces.current || !policies.current) return undefined;
    return {
      pods: pods.current,
      namespaces: new Map([...namespaces.current.values()].map((namespace) => [namespace.name, namespace])),
      policies: [...policies.current.values()],
    };
  }

  async function syncTables(): Promise<void> {
    const cluster = readCluster();
    // Until all informers have synced, the kernel's rules stay unchanged.
    if (!cluster) return;
    const known = readAttachments().filter((attachment) => findAttachedPod(attachment, cluster));
    const admitted = known.filter((attachment) => admission.isApproved(attachment));
    await loader.load([
      compiler.compileTable(cluster, locatePods(cluster, admitted), nodes.current ?? []),
      buildPortTable(admitted),
    ]);
    admission.updateSandboxes(known, admitted);
  }

  const requeue = reconcile("policy", [], async () => {
    for (const [name, runTask] of [
      ["sync", syncTables],
      ["repair", () => loader.repair()],
    ] as const) {
      if (!isDue[name]) continue;
      isDue[name] = false;
      await runTask().catch((error: unknown) => {
        isDue[name] = true;
        throw error;
      });
    }
  });
  const createTrigger = (name: keyof typeof isDue) => (): void => {
    isDue[name] = true;
    requeue();
  };
  const admission = new Admission(kube, policies, createTrigger("sync"), (attachment) =>
    announceAddresses(kubeletClient, attachment, readCluster),
  );
  for (const informer of [pods, namespaces, policies, nodes]) informer.onChange(createTrigger("sync"));
  watchAttachments(createTrigger("sync"));
  setInterval(createTrigger("repair"), REPAIR_INTERVAL_MS);
}
