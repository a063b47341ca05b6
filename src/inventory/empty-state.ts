import type { HostState } from "../agent/rpc/handlers/observe.ts";

/** The state of a host that has no control plane's files or data. */
export function createEmptyControlPlaneState(): HostState["controlPlane"] {
  return { hasPki: false, hasEtcdData: false, generated: false, drifted: [], failing: [], certificates: {} };
}
