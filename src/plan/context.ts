import type { Blueprint } from "../blueprint/types.ts";
import type { ObservedState } from "../inventory/observe.ts";
import type { Resolution } from "../inventory/resolution.ts";
import type { Spec } from "../spec/index.ts";
import type { StagedChanges } from "../state/applied.ts";
import type { Identity } from "../state/host-record.ts";
import type { ChartDiff } from "./diff/charts.ts";
import type { ObjectDiff } from "./diff/objects.ts";
import type { Requests } from "./requests.ts";
import type { NodeState, Schedule } from "./schedule.ts";

/** Everything that planning needs, so that planning itself is pure. */
export interface PlanContext {
  spec: Spec;
  /** The part of `spec` that `applied.json` stores. */
  retained: Resolution["record"];
  requests: Requests;
  now: number;
  observed: ObservedState;
  /** Absent when the cluster is yet to be created. */
  identity?: Identity;
  /** `spec` and `blueprint` are those of these stages. */
  stagedChanges: StagedChanges;
  blueprint: Blueprint;
  nodeStates: NodeState[];
  schedule: Schedule;
  objects: ObjectDiff;
  /** In the order of `addons`, then the releases to uninstall. */
  charts: ChartDiff[];
  /** By node: the current content of each file that will change. */
  contents: Record<string, Record<string, string | undefined>>;
}
