import { isPlainObject } from "es-toolkit";

export type Settings = Record<string, unknown>;

/** Lists of named entries, to which an override appends. An override entry replaces the default of the same name. */
export const NAMED_LISTS = new Set(["extraArgs", "extraVolumes", "extraEnvs"]);

/** Merges `overrides` into `defaults`: mappings merge, null removes a key, and all else is replaced. */
export function mergeSettings(defaults: Settings, overrides: Settings): Settings {
  const result = new Map(Object.entries(defaults));
  for (const [key, value] of Object.entries(overrides)) {
    const base = result.get(key);
    if (value === null) result.delete(key);
    else if (isPlainObject(value)) result.set(key, mergeSettings(isPlainObject(base) ? base : {}, value));
    else if (NAMED_LISTS.has(key) && Array.isArray(base) && Array.isArray(value))
      result.set(key, mergeNamedEntries(base, value));
    else result.set(key, value);
  }
  return Object.fromEntries(result);
}

function mergeNamedEntries(defaults: { name?: string }[], overrides: { name?: string }[]): unknown[] {
  const replaced = new Set(overrides.map((entry) => entry.name));
  return [...defaults.filter((entry) => !replaced.has(entry.name)), ...overrides];
}
