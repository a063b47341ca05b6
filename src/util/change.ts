export type Action = "create" | "update" | "delete" | "install" | "start" | "restart" | "drain" | "run";

/** What a change does to whatever is in service, from the least to the most. */
export const IMPACTS = ["none", "restart", "evict", "delete"] as const;

export type Impact = (typeof IMPACTS)[number];

/** One thing that a step changes. */
export interface Effect {
  action: Action;
  target: string;
  diff?: string;
  /** `none` when absent. */
  impact?: Impact;
  /** The node that it concerns, where its step concerns several. */
  node?: string;
}

export interface Change {
  step: string;
  node: string | null;
  action: Action;
  target: string;
  diff: string | null;
  impact: Impact;
}
