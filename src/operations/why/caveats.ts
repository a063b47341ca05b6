/** What the objects leave open about an answer. */
import { compact, uniq } from "es-toolkit";
import { getQualifiedName, type Pod } from "../../policy/model.ts";
import { selectsPod } from "../../policy/semantics.ts";
import type { Inventory } from "./inventory.ts";
import { findMisspeltName } from "./misspelling.ts";

const MAX_NAMED_COUNT = 5;

/** Why the verdict of NetworkPolicy may not hold for a connection between `pods`. */
export function listUncertainties(inventory: Inventory, pods: Pod[]): string[] {
  const namespaces = uniq(pods.map(({ namespace }) => namespace));
  const foreignPolicies = inventory.foreignPolicies.filter(
    ({ namespace }) => namespace === undefined || namespaces.includes(namespace),
  );
  const policiesByKind = Map.groupBy(foreignPolicies, ({ kind, apiVersion }) => `${kind} of ${apiVersion}`);
  return [
    ...[...policiesByKind].map(([kind, policies]) => {
      const names = policies.map(({ namespace, name }) => compact([namespace, name]).join("/"));
      return `${kind} is not evaluated, and may allow or deny it: ${formatNames(names)}.`;
    }),
    ...inventory.readFailures.map((failure) => `Other kinds of policy could not be read: ${failure}`),
    ...(inventory.unreadPolicies ?? []),
    ...listMisspeltNamespaces(inventory, namespaces),
  ];
}

function listMisspeltNamespaces({ policies, namespaces, pods }: Inventory, intendedNames: string[]): string[] {
  const knownNames = new Set([...namespaces.keys(), ...pods.map(({ namespace }) => namespace)]);
  return policies.flatMap((policy) => {
    const intendedName = !knownNames.has(policy.namespace) && findMisspeltName(policy.namespace, intendedNames);
    return intendedName
      ? `NetworkPolicy ${getQualifiedName(policy)} is in a namespace with no pod or Namespace object. Did you mean ${intendedName}?`
      : [];
  });
}

/** A misspelt label, or an omitted namespace, leaves a valid policy that has no effect. */
export function listUnusedPolicyNotes({ policies, pods }: Inventory, namespaces: Set<string | undefined>): string[] {
  const podsByNamespace = Map.groupBy(pods, ({ namespace }) => namespace);
  const names = policies
    .filter((policy) => namespaces.has(policy.namespace))
    .filter((policy) => !podsByNamespace.get(policy.namespace)?.some((pod) => selectsPod(policy, pod)))
    .map(getQualifiedName);
  return names.length > 0 ? [`NetworkPolicy ${formatNames(names)} selects no pod.`] : [];
}

function formatNames(names: string[]): string {
  const hiddenCount = names.length - MAX_NAMED_COUNT;
  return names.slice(0, MAX_NAMED_COUNT).join(", ") + (hiddenCount > 0 ? ` and ${hiddenCount} more` : "");
}
