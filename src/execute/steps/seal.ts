import type { PlanContext } from "../../plan/context.ts";
import { isWithinLimit } from "../../plan/schedule.ts";
import { type Step, type StepName, stepsIf } from "./step.ts";

const STARTING_STEPS: StepName[] = [
  "start-control-plane",
  "start-joined",
  "configure-control-plane",
  "join-etcd",
  "roll-control-plane",
];

/** For each etcd member that runs, or that this run starts, and whose host has no record of it yet. */
export function planSealSteps({ nodeStates, schedule, spec, requests, observed }: PlanContext): Step[] {
  const changing = new Set([...schedule.direct, ...schedule.rolling].map(({ node }) => node.name));
  return nodeStates.flatMap(({ node, state }) => {
    const willRespond = changing.has(node.name) || state?.controlPlane.etcdIdentity?.marker;
    const isIncluded = isWithinLimit(requests, node.name);
    return stepsIf(node.controlPlane && !state?.record?.etcdIdentity && willRespond && isIncluded, {
      name: "seal-etcd",
      node: node.name,
      after: [
        "enroll",
        "api",
        // The marker is the kube-system namespace, which a new API server may not have created yet.
        ...(observed.applied?.established ? [] : ["objects" as const]),
        ...STARTING_STEPS.map((name) => `${name}:${node.name}` as const),
      ],
      effects: [{ action: "update", target: "etcd's manifest and record, so that it never starts without its data" }],
      run: (run) => run.host(node.name).call("sealEtcd", { timeoutSeconds: spec.upgrade.timeoutSeconds }),
    });
  });
}
