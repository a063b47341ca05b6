import type { Effect } from "../util/change.ts";
import type { Ec2 } from "./ec2.ts";

/** One change to an AWS account. All writes of a lower stage are applied, and observed, before any of a higher. */
export interface Write {
  stage: (typeof STAGES)[keyof typeof STAGES];
  node?: string;
  effects: Effect[];
  run(ec2: Ec2): Promise<unknown>;
}

export const STAGES = { create: 0, add: 1, attach: 2, detach: 3, revoke: 4, delete: 5 } as const;

export function includeWriteIf(condition: unknown, write: Write): Write[] {
  return condition ? [write] : [];
}
