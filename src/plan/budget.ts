import type { Role, Spec } from "../spec/index.ts";

export const BUDGET_FIELDS = {
  worker: "maxUnavailableWorkers",
  "control-plane": "maxUnavailableControlPlanes",
} as const;

export interface Budget {
  allowed: number;
  /** How many more nodes may become unavailable. A rolling update needs at least 1. */
  spare: number;
  explanation: string;
}

/** `nodeCount` counts each node in `role` that is not ignored. `unavailable` are those that are off or NotReady. */
export function computeBudget(upgrade: Spec["upgrade"], role: Role, nodeCount: number, unavailable: string[]): Budget {
  const setting = upgrade[BUDGET_FIELDS[role]];
  const isPercentage = typeof setting === "string";
  const allowed = Math.max(1, isPercentage ? Math.floor((nodeCount * Number.parseInt(setting, 10)) / 100) : setting);
  const limit = `upgrade.${BUDGET_FIELDS[role]}=${setting} allows ${allowed} of ${nodeCount} to be unavailable`;
  const usage = `; ${unavailable.length} already ${unavailable.length === 1 ? "is" : "are"} (${unavailable.join(", ")})`;
  return {
    allowed,
    spare: Math.max(0, allowed - unavailable.length),
    explanation: unavailable.length > 0 ? limit + usage : limit,
  };
}

/**
 * How many more etcd members can stop without losing quorum. With fewer than 3 `members` none can, and this returns 1.
 */
export function countSpareEtcdMembers(members: number, down: number): number {
  return Math.max(1, Math.floor((members - 1) / 2) - down);
}
