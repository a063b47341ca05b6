import type { EtcdIdentity } from "./host-record.ts";

/** How a member's `live` identity differs from `recorded`, as a sentence predicate. Undefined if either is unknown. */
export function describeEtcdMismatch(recorded?: EtcdIdentity, live?: EtcdIdentity): string | undefined {
  if (!recorded || !live) return undefined;
  if (live.clusterId !== recorded.clusterId) {
    return `is foreign: its cluster ID is ${live.clusterId}, not ${recorded.clusterId}`;
  }
  if (recorded.marker && live.marker !== recorded.marker) {
    return `was started empty: its kube-system namespace is ${live.marker ?? "missing"}, not ${recorded.marker}`;
  }
  if (live.revision < recorded.revision) {
    return `has diverged: its revision is ${live.revision}, and it had already reached ${recorded.revision}`;
  }
  return undefined;
}
