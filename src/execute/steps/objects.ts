import { groupBy } from "es-toolkit";
import pLimit from "p-limit";
import { getObjectKey, MANAGED_LABEL } from "../../blueprint/objects.ts";
import { isOfAddon, RELEASE_LABEL } from "../../blueprint/release-objects.ts";
import { hasStatus } from "../../kube/client.ts";
import type { PlanContext } from "../../plan/context.ts";
import type { ChartDiff } from "../../plan/diff/charts.ts";
import { buildObjectEffect } from "../../plan/diff/effects.ts";
import type { ObjectDiff } from "../../plan/diff/objects.ts";
import type { Effect } from "../../util/change.ts";
import { combineErrors, withErrorContext } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";
import { deleteRemainingObjects, deployChart, listReleaseEffects, uninstallChart } from "./charts.ts";
import { detachOwnedData } from "./owned-data.ts";
import { hasDeferredControlPlane } from "./record.ts";
import { type Step, type StepName, stepsIf } from "./step.ts";

export const WORKLOADS = ["DaemonSet", "Deployment", "StatefulSet"];

/** Namespaces and CRDs first; then the dependencies of pods; then pods; then the objects that depend on those pods. */
const [DEFINITIONS, CONFIGURATION, PODS, DEPENDENTS] = [0, 1, 2, 3];

function getApplyOrder({ kind, apiVersion }: KubeObject): number {
  if (["Namespace", "CustomResourceDefinition"].includes(kind)) return DEFINITIONS;
  if ([...WORKLOADS, "Job", "CronJob", "Pod"].includes(kind)) return PODS;
  const isBuiltIn = /^(v1|[a-z]+\/\w+|[\w.]+\.k8s\.io\/\w+)$/.test(apiVersion);
  return isBuiltIn && !/WebhookConfiguration$|^APIService$/.test(kind) ? CONFIGURATION : DEPENDENTS;
}

export function planObjectSteps(context: PlanContext): Step[] {
  const isAddon = (object: KubeObject): boolean => isOfAddon(object, context.blueprint.releases);
  const after: StepName[] = ["enroll", "api", "nodes", "roll-control-plane", "roll-worker"];
  return [
    ...planApplyStep(context, (object) => !isAddon(object), [], {
      name: "objects",
      after: [...after, "checkpoint-workloads", "unassign-addresses", "remove-policy-table"],
    }),
    // An add-on may wait for its own webhook, whose pod has no network until the agents have their credentials.
    ...planApplyStep(context, isAddon, context.charts, {
      name: "addons",
      after: [...after, "objects", "token"],
    }),
  ];
}

function planApplyStep(
  context: PlanContext,
  isIncluded: (object: KubeObject) => boolean,
  charts: ChartDiff[],
  stepFields: Pick<Step, "name" | "after">,
): Step[] {
  const { apply, prune, release } = context.objects;
  const objects = {
    apply: apply.filter(({ desired }) => isIncluded(desired)),
    prune: prune.filter(isIncluded),
    release: release.filter(isIncluded),
  };
  const effects = [
    ...listObjectEffects(objects),
    ...charts.flatMap((diff) => [...listReleaseEffects(diff), ...listObjectEffects(diff)]),
  ];
  return stepsIf(effects.length > 0 && !hasDeferredControlPlane(context), {
    ...stepFields,
    effects,
    run: (run) =>
      reconcileObjects(
        run,
        objects,
        charts.filter(({ action }) => action !== "none"),
      ),
  });
}

function listObjectEffects({ apply, prune, release }: ObjectDiff): Effect[] {
  return [
    ...apply.map(({ before, after }) => buildObjectEffect(before, after)),
    ...prune.map((object) => buildObjectEffect(object, undefined)),
    ...release.map((object) => ({
      action: "update" as const,
      target: getObjectKey(object),
      diff: "No longer managed. The object may hold data, and is not deleted.",
    })),
  ];
}

async function reconcileObjects(run: Run, objects: ObjectDiff, charts: ChartDiff[]): Promise<void> {
  const limit = pLimit(16);
  const deleteObjects = (batch: KubeObject[]) => limit.map(batch, (object) => run.kube.delete(object));
  const diffs = [objects, ...charts];
  // A webhook whose server is down would reject all other requests.
  const isWebhook = ({ kind }: KubeObject): boolean => kind.endsWith("WebhookConfiguration");
  await deleteObjects(diffs.flatMap(({ prune }) => prune).filter(isWebhook));

  // Helm needs the release's namespace, and any add-on may need another's namespace or CRD.
  const chartPrerequisites = charts.flatMap(({ apply }) =>
    apply.filter(({ before, desired }) => !before && getApplyOrder(desired) === DEFINITIONS),
  );
  await limit.map(chartPrerequisites, ({ desired }) => applyObject(run, desired, "helm"));
  const batches = groupBy(
    objects.apply.map(({ desired }) => desired),
    getApplyOrder,
  );
  const applyBatch = (order: number) => limit.map(batches[order] ?? [], (object) => applyObject(run, object));
  for (const order of [DEFINITIONS, CONFIGURATION, PODS]) await applyBatch(order);
  // Concurrently, since a custom resource may wait for a chart's webhook, and a chart's hook for a custom resource.
  const outcomes = await Promise.allSettled([deployCharts(run, charts), applyBatch(DEPENDENTS)]);
  const failures = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? outcome.reason : []));
  if (failures.length > 0) throw combineErrors(failures);

  // In reverse, so that no custom resource outlasts the pods of its controller.
  const pruned = groupBy(objects.prune, getApplyOrder);
  await detachOwnedData(
    run,
    objects.prune.filter(({ metadata }) => metadata.labels?.[RELEASE_LABEL]),
  );
  await deleteObjects(pruned[DEPENDENTS] ?? []);
  for (const diff of charts) {
    const { helm } = diff;
    if (helm) await runHelmOperation(run, diff, () => uninstallChart(run, diff, helm));
  }
  for (const order of [PODS, CONFIGURATION]) await deleteObjects(pruned[order] ?? []);
  await limit.map(
    diffs.flatMap(({ release }) => release),
    (object) => run.kube.patchObject(object, { metadata: { labels: { [MANAGED_LABEL]: null } } }),
  );
}

async function deployCharts(run: Run, charts: ChartDiff[]): Promise<void> {
  for (const diff of charts) {
    const { chart } = diff;
    if (diff.action === "reapply") for (const { desired } of diff.apply) await applyObject(run, desired, "helm");
    else if (chart) await runHelmOperation(run, diff, () => deployChart(run, diff, chart));
  }
}

async function runHelmOperation(run: Run, diff: ChartDiff, operation: () => Promise<void>): Promise<void> {
  try {
    await detachOwnedData(run, diff.prune);
    await operation();
    await deleteRemainingObjects(run.kube, diff);
  } catch (error) {
    throw withErrorContext(diff.name, error);
  }
}

/** A kind, a namespace or a webhook may appear only once a controller that was just applied has started. */
async function applyObject({ kube, signal, spec }: Run, object: KubeObject, manager?: string): Promise<void> {
  const fatal = (error: unknown): boolean => !hasStatus(error, 404, 409, 500);
  await waitFor(
    "the API server to accept the object",
    { timeoutSeconds: spec.upgrade.timeoutSeconds, signal, fatal },
    () => kube.apply(object, { manager }),
  ).catch((error) => {
    throw withErrorContext(getObjectKey(object), error);
  });
}
