import type { Versions } from "../catalog/types.ts";
import type { Defaults } from "../spec/defaults.ts";

/** The values that a cluster retains for fields that its file omits. */
export interface RetainedSettings {
  /** The defaults that it was created with. */
  defaults: Defaults;
  /** The versions in use after the last finished run. `spec.versions` has only those that the file named. */
  versions: Partial<Versions> & { kubernetes?: string };
}
