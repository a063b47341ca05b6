import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";

/** A check across fields. It sees the Spec with its defaults, and must not assume that other rules hold. */
export type Rule = (spec: Spec) => Iterable<Issue>;
