import { quoteValue, rejectValue } from "./problem.ts";
import { isDnsName } from "./syntax.ts";

const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;
const NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

export interface Taint {
  key: string;
  /** Absent when empty, as the API returns it. */
  value?: string;
  effect: (typeof EFFECTS)[number];
}

export const CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane";

export const DNS_TOLERATIONS: { key: string; operator?: "Exists"; effect?: Taint["effect"] }[] = [
  { key: "CriticalAddonsOnly", operator: "Exists" },
  { key: CONTROL_PLANE_ROLE, effect: "NoSchedule" },
  // A cloud controller may need DNS before it can remove this taint.
  { key: "node.cloudprovider.kubernetes.io/uninitialized", operator: "Exists" },
];

export function isToleratedByDns({ key, effect }: Taint): boolean {
  return (
    effect === "PreferNoSchedule" ||
    DNS_TOLERATIONS.some((toleration) => toleration.key === key && (toleration.effect ?? effect) === effect)
  );
}

export function parseLabelKey(key: string): string {
  const slashIndex = key.indexOf("/");
  if (NAME.test(key.slice(slashIndex + 1)) && (slashIndex < 0 || isDnsName(key.slice(0, slashIndex)))) return key;
  return rejectValue(
    `${quoteValue(key)} is not a valid key`,
    `Use ${NAME_RULE}, after an optional prefix like example.org/.`,
  );
}

export function parseLabelValue(value: string): string {
  return value === "" || NAME.test(value)
    ? value
    : rejectValue(`${quoteValue(value)} is not a valid value`, `Use ${NAME_RULE}.`);
}

/** Parses `key=value:Effect` or `key:Effect`. */
export function parseTaint(text: string): Taint {
  const [, key = "", value, effectText] = /^([^=:]*)(?:=([^:]*))?:([^:]*)$/.exec(text) ?? [];
  const effect = EFFECTS.find((name) => name.toLowerCase() === effectText?.toLowerCase());
  if (!effect) {
    rejectValue(
      `${quoteValue(text)} is not a taint`,
      `Write key=value:Effect or key:Effect, with one of ${EFFECTS.join(", ")}.`,
    );
  }
  return { key: parseLabelKey(key), ...(value ? { value: parseLabelValue(value) } : {}), effect };
}

export function formatTaint({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ""}:${effect}`;
}
