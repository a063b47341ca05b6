import type { Spec } from "../spec/index.ts";
import type { AwsOptions, AwsResult, Phase } from "./types.ts";

/** Reconciles the cluster's security groups in each of `phases`. Without `spec.aws`, it does nothing and loads nothing. */
export async function reconcileAws(spec: Spec, phases: Phase[], options: AwsOptions = {}): Promise<AwsResult> {
  if (!spec.aws || phases.length === 0) return { changes: [], notes: [] };
  return (await import("./reconcile.ts")).reconcileSecurityGroups(spec, spec.aws.region, phases, options);
}

/** Merges the changes and notes of `opened` and `closed` into `result`, in execution order. */
export function withAws<T extends AwsResult>(opened: AwsResult, result: T, closed?: AwsResult): T {
  const parts = [opened, result, ...(closed ? [closed] : [])];
  return { ...result, changes: parts.flatMap(({ changes }) => changes), notes: parts.flatMap(({ notes }) => notes) };
}
