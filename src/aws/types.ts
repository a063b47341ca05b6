import type { Change } from "../util/change.ts";
import type { RunOptions } from "../util/events.ts";

/** `open` only adds, and so is safe before any host has been contacted. `close` removes what the file no longer has. */
export type Phase = "open" | "close" | "remove";

export interface AwsOptions extends RunOptions {
  dryRun?: boolean;
  /** Nodes whose former instances are to lose the groups. */
  leaving?: string[];
}

export interface AwsResult {
  changes: Change[];
  notes: string[];
}
