import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";
import { checkFlanneld } from "../flannel/rules.ts";

export function checkCanal(spec: Spec): Iterable<Issue> {
  return checkFlanneld(spec);
}
