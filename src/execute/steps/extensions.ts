/** The readiness of the metrics API and of the Gateway, which a rolled-out workload does not imply. */
import type { V1Condition } from "@kubernetes/client-node";
import { GATEWAY } from "../../blueprint/components/ingress/gateway.ts";
import { METRICS_API, METRICS_SERVER } from "../../blueprint/components/metrics-server.ts";
import { getObjectKey } from "../../blueprint/objects.ts";
import type { PlanContext } from "../../plan/context.ts";
import type { KubeObject, ObjectRef } from "../../util/kube-object.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { hasDeferredControlPlane } from "./record.ts";
import type { Workload } from "./workloads.ts";

function isChanged({ objects }: PlanContext, ref: ObjectRef): boolean {
  return objects.apply.some(({ desired }) => getObjectKey(desired) === getObjectKey(ref));
}

/** An interrupted run may have applied an object without observing its readiness. */
const mayBeUnverified = (context: PlanContext, ref: ObjectRef): boolean =>
  isChanged(context, ref) || context.observed.applied?.complete === false;

/** No node depends on metrics-server, so its outage fails only a run that may have caused it. */
export function isAwaited(context: PlanContext, workload: KubeObject): boolean {
  return workload.metadata.name !== METRICS_SERVER || mayBeUnverified(context, workload);
}

/** Throws unless `conditions` has `type` as True, for `generation` if the condition records one. */
function requireCondition(conditions: V1Condition[] | undefined, type: string, generation = 0): void {
  const current = conditions?.filter(({ observedGeneration = generation }) => observedGeneration >= generation) ?? [];
  if (current.some((condition) => condition.type === type && condition.status === "True")) return;
  throw new Error(current.find(({ status }) => status !== "True")?.message ?? `it has no condition ${type}`);
}

/** `workloads` are those that have rolled out. */
export async function awaitExtensions(run: Run, context: PlanContext, workloads: KubeObject[]): Promise<void> {
  if (hasDeferredControlPlane(context)) return;
  const options = { timeoutSeconds: context.spec.upgrade.timeoutSeconds, signal: run.signal };
  if (workloads.some(({ metadata }) => metadata.name === METRICS_SERVER)) {
    const fix =
      "`hawser check` tests the path from the control planes to pods. To go without it, set metricsServer.enabled to false.";
    await waitFor(getObjectKey(METRICS_API), { ...options, fix }, async () =>
      requireCondition(Object((await run.kube.read(METRICS_API))?.status).conditions, "Available"),
    );
  }
  const controller = workloads.find(({ metadata }) => metadata.name === GATEWAY.metadata.name);
  const hasGateway = context.blueprint.objects.some((object) => getObjectKey(object) === getObjectKey(GATEWAY));
  if (!controller || !hasGateway || ![GATEWAY, controller].some((ref) => mayBeUnverified(context, ref))) return;
  // A cluster without a worker has no pod that could write the status.
  if (!((await run.kube.read(controller)) as Workload | undefined)?.status?.numberAvailable) return;
  const fix = "See `kubectl -n kube-system logs daemonset/traefik`.";
  await waitFor(getObjectKey(GATEWAY), { ...options, fix }, async () => {
    const { metadata, status } = Object(await run.kube.read(GATEWAY));
    for (const { conditions } of [status ?? {}, ...(status?.listeners ?? [])])
      requireCondition(conditions, "Programmed", metadata?.generation);
  });
}
