/** Applies the rules for `overrides` to each node's own. */
import { cloneDeep, mergeWith } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { isSecretReference } from "../override-secrets.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { breakingOverrideRules } from "./breaking-overrides.ts";
import { freeFormRules } from "./free-form.ts";
import { overrideRules } from "./overrides.ts";
import { registryRules } from "./registries.ts";
import type { Rule } from "./rule.ts";

const RULES = [...overrideRules, ...breakingOverrideRules, ...freeFormRules, ...registryRules];

/** Unlike `mergeSettings`, it retains a null, which the rules must see. */
function mergeOverrides(shared: Spec["overrides"], own: object): Spec["overrides"] {
  const replaceWhole = (before: unknown, after: unknown): unknown =>
    Array.isArray(after) || [before, after].some(isSecretReference) ? after : undefined;
  return mergeWith(cloneDeep(shared), own, replaceWhole);
}

function* checkNodeOverrides(spec: Spec): Iterable<Issue> {
  const listIssues = (overrides: Spec["overrides"]): Issue[] =>
    RULES.flatMap((rule) => [...rule({ ...spec, addons: [], overrides })]);
  let sharedMessages: Set<string> | undefined;
  for (const [index, node] of spec.nodes.entries()) {
    if (!node.overrides) continue;
    sharedMessages ??= new Set(listIssues(spec.overrides).map(({ message }) => message));
    for (const issue of listIssues(mergeOverrides(spec.overrides, node.overrides))) {
      const isOwnValue = get(node, issue.path) !== undefined;
      if (isOwnValue || !sharedMessages.has(issue.message))
        yield { ...issue, path: ["nodes", index, ...(isOwnValue ? issue.path : ["overrides"])] };
    }
  }
}

export const nodeOverrideRules: Rule[] = [checkNodeOverrides];
