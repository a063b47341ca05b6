import type * as z from "zod";

/** A backend has a `port` or a `vni` exactly when it defines a default for it. */
export interface BackendOptions {
  port?: number;
  vni?: number;
}

/** The cluster.yaml options of one network plugin. */
export interface PluginOptions {
  /** The first is the default. Empty for a plugin that offers no choice. */
  backends: Record<string, BackendOptions>;
  /** The backends that work with Windows workers, and their defaults in that case. Absent if there are none. */
  windows?: Record<string, BackendOptions>;
  /** The settings in its block that a live cluster cannot change, each with the reason. */
  fixed?: Record<string, string>;
  /** The setting in its block without which it enforces no NetworkPolicy. Absent if it always does. */
  policySwitch?: string;
  /** The block `network.<plugin>`: a `field` whose schema is an optional object. Its defaults apply when chosen. */
  settings?: z.ZodType;
}
