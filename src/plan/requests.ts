import type { Cause } from "../diagnostics/causes.ts";

/** What the operator asked for beyond the file. Nothing is destroyed unless it is named here. */
export interface Requests {
  /** Nodes to remove from the cluster and wipe. They must be absent from the file. */
  remove?: string[];
  /** Add-ons to delete with their objects. They must be absent from the file. */
  removeAddons?: string[];
  /** Nodes whose host was rebuilt, or is to be wiped and rejoined. A new host key is accepted. */
  replace?: string[];
  /** Change only these nodes. */
  limit?: string[];
  /** Install binaries and images, and join no host to a cluster. */
  stageOnly?: boolean;
  /** Reissue every certificate, regardless of its expiry. */
  renewCertificates?: boolean;
  /** Causes that the preflight and the final check report as notes instead of errors. */
  tolerate?: Cause[];
}
