import type { SnapshotKind } from "../../agent/rpc/handlers/snapshot.ts";
import type { PlanContext } from "../../plan/context.ts";
import { isInterrupted } from "../../plan/node-phase.ts";
import { changesControlPlane } from "../../plan/schedule.ts";
import type { Spec } from "../../spec/index.ts";
import { type Step, type StepName, stepsIf } from "./step.ts";

/** Before a control plane is changed, and before anything is deleted. A resumed roll already has its snapshot. */
export function planSnapshotSteps({ spec, schedule, observed, requests }: PlanContext, laterSteps: Step[]): Step[] {
  const hasControlPlaneChange = schedule.rolling.some((work) => changesControlPlane(work) && work.diff.reconfigures);
  const hasDeletion = laterSteps.some(({ effects }) => effects.some(({ impact }) => impact === "delete"));
  // A replaced host is prepared only once the old node has left.
  const after: StepName[] = requests.replace?.length ? [] : ["prepare"];
  return stepsIf(
    observed.cluster && ((hasControlPlaneChange && !schedule.rolling.some(isInterrupted)) || hasDeletion),
    buildSnapshotStep(spec, "before-change", { after }),
  );
}

/** Taken on `node`, or else on the healthiest control plane. */
export function buildSnapshotStep(
  { backup }: Spec,
  kind: SnapshotKind,
  stepFields: Pick<Step, "node" | "after">,
): Step {
  return {
    ...stepFields,
    name: "snapshot",
    effects: [{ action: "create", target: `a snapshot in ${backup.folder}` }],
    async run(run) {
      const host = stepFields.node ? run.host(stepFields.node) : run.controlPlane();
      const { path } = await host.call("takeSnapshot", { ...backup, kind });
      run.note(`${host.name} has saved ${path}.`);
    },
  };
}
