import type { V1LabelSelector } from "@kubernetes/client-node";

export type Labels = Readonly<Record<string, string>>;

export interface Requirement {
  key: string;
  operator: string;
  values: string[];
}

/** All of its requirements must hold, so an empty one selects everything. */
export type Selector = Requirement[];

export function toSelector(selector: V1LabelSelector | undefined): Selector {
  return [
    ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...(selector?.matchExpressions ?? []).map(({ key, operator, values }) => ({ key, operator, values: values ?? [] })),
  ];
}

export function matchesSelector(selector: Selector, labels: Labels): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const isListed = value !== undefined && values.includes(value);
    if (operator === "In") return isListed;
    if (operator === "NotIn") return !isListed;
    if (operator === "Exists") return value !== undefined;
    return operator === "DoesNotExist" && value === undefined;
  });
}

/** Formats `selector` in `kubectl --selector` syntax. */
export function formatSelector(selector: Selector): string {
  const formatRequirement = ({ key, operator, values }: Requirement): string => {
    if (operator === "Exists") return key;
    if (operator === "DoesNotExist") return `!${key}`;
    if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  };
  return selector.map(formatRequirement).join(",");
}
