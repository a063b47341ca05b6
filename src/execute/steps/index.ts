import { uniq, without } from "es-toolkit";
import type { PlanContext } from "../../plan/context.ts";
import { planAccessSteps } from "./access.ts";
import { planEndpointChecks, planPreflightSteps, planResolverChecks, planVerifySteps } from "./checks.ts";
import { planConfigureSteps } from "./configure.ts";
import { planEnrollStep } from "./enroll.ts";
import { planFirewallSteps } from "./firewall.ts";
import { planAddressChecks, planAddressRemoval, planAddressVerification } from "./floating-addresses.ts";
import { planNodeSteps, planTokenSteps } from "./nodes.ts";
import { planObjectSteps } from "./objects.ts";
import { planPolicyTableRemoval } from "./policy-engine.ts";
import { planPrepareSteps } from "./prepare.ts";
import { planAddonWait, planApiWait, planEtcdWait, planReadinessWait, planWorkloadCheckpoint } from "./ready.ts";
import { buildAppliedRecord, isRecordCurrent, writeApplied } from "./record.ts";
import { planRemovalSteps } from "./remove.ts";
import { planRollSteps } from "./roll.ts";
import { planSealSteps } from "./seal.ts";
import { planSnapshotSteps } from "./snapshot.ts";
import { type Step, type StepName, stepsIf } from "./step.ts";

const listStepNames = (steps: Step[]): StepName[] => uniq(steps.map(({ name }) => name));

/** Returns the steps that reconcile the observed state with the blueprint: none if they match. Pure. */
export function planSteps(context: PlanContext): Step[] {
  const { schedule } = context;
  const prepare = planPrepareSteps([...schedule.direct, ...schedule.rolling], context.contents);
  if (context.requests.stageOnly) return prepare;
  const changeSteps = [
    ...planFirewallSteps(context),
    ...planConfigureSteps(context),
    ...planNodeSteps(context),
    ...planRollSteps(context),
    ...planSealSteps(context),
    ...planAddressRemoval(context),
    ...planPolicyTableRemoval(context),
    ...planObjectSteps(context),
    ...planTokenSteps(context),
    ...planAccessSteps(context),
  ];
  const removals = planRemovalSteps(context);
  // An interrupted run may have applied everything without observing readiness.
  const hasChanges =
    prepare.length + changeSteps.length + removals.length > 0 || context.observed.applied?.complete === false;
  if (!hasChanges && isRecordCurrent(context))
    return [...planVerifySteps(context, false), ...planAddressVerification(context, false)];

  const steps = [
    ...prepare,
    ...planPreflightSteps(context),
    ...planEndpointChecks(context),
    ...planResolverChecks(context),
    ...planAddressChecks(context),
    ...planSnapshotSteps(context, [...changeSteps, ...removals]),
    planEnrollStep(context),
    ...planWorkloadCheckpoint(context),
    ...planEtcdWait(context),
    ...stepsIf(!context.observed.cluster, planApiWait(context)),
    ...changeSteps,
    ...stepsIf(
      hasChanges,
      // An add-on's hook may hang on a faulty component, and must not delay that component's rollback.
      planReadinessWait(context, ["enroll", ...without(listStepNames(changeSteps), "kubeadm", "addons")]),
    ),
    ...removals,
  ];
  const record: Step = {
    name: "record",
    after: listStepNames(steps),
    effects: [{ action: "update", target: "the applied spec on the control planes" }],
    run: (run) => writeApplied(run, buildAppliedRecord("end", context)),
  };
  return [
    ...steps,
    record,
    ...planVerifySteps(context, hasChanges),
    ...planAddressVerification(context, hasChanges),
    ...stepsIf(listStepNames(changeSteps).includes("addons"), planAddonWait(context)),
  ];
}
