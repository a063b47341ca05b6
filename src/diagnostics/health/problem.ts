import type { HostHealth } from "../../agent/probe/health/index.ts";
import type { Cause } from "../causes.ts";
import type { CheckedNode } from "../types.ts";

/** One node's problem. Those with equal `cause`, `message` and `fix` become one finding. */
export interface Problem {
  cause: Cause;
  /** Without the node's name. */
  message: string;
  fix: string;
  evidence?: string[];
  /** True if the node cannot start or connect new pods. */
  blocksPods?: boolean;
  /** True if a blocked path between hosts would also cause it. */
  isSymptom?: boolean;
  /** The causes that follow from it on the same node, and are not reported separately. */
  consequences?: Cause[];
}

export type HealthRule = (health: HostHealth, node: CheckedNode) => Problem[];

export function formatBytes(byteCount: number): string {
  if (byteCount >= 2 ** 30) return `${(byteCount / 2 ** 30).toFixed(1)} GiB`;
  return `${(byteCount / 2 ** 20).toFixed(1)} MiB`;
}
