import { isPlainObject } from "es-toolkit";
import type { Patch } from "../spec/index.ts";
import { HawserError } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";

/** The lists that merge entry by entry, and the key that identifies an entry. */
const MERGE_KEYS = new Map([
  ["containers", "name"],
  ["initContainers", "name"],
  ["env", "name"],
  ["volumes", "name"],
  ["volumeMounts", "mountPath"],
]);

export function applyPatches(objects: KubeObject[], patches: Patch[]): KubeObject[] {
  return patches.reduce((current, { kind, name, merge }) => {
    const isTarget = (object: KubeObject): boolean => object.kind === kind && object.metadata.name === name;
    if (current.some(isTarget)) {
      return current.map((object) => (isTarget(object) ? (mergeValue(object, merge) as KubeObject) : object));
    }
    const availableNames = current.filter((object) => object.kind === kind).map(({ metadata }) => metadata.name);
    throw new HawserError(`there is no ${kind} ${name} to patch`, {
      fix:
        availableNames.length > 0
          ? `Name one of ${availableNames.slice(0, 10).join(", ")}.`
          : `The release has no ${kind}.`,
    });
  }, objects);
}

function mergeValue(base: unknown, change: unknown, listKey?: string): unknown {
  if (listKey && Array.isArray(base) && Array.isArray(change)) return mergeList(base, change, listKey);
  if (!isPlainObject(change)) return change;
  const result = new Map(Object.entries(isPlainObject(base) ? base : {}));
  for (const [key, value] of Object.entries(change)) {
    if (value === null) result.delete(key);
    else result.set(key, mergeValue(result.get(key), value, MERGE_KEYS.get(key)));
  }
  // An environment variable has either `value` or `valueFrom`.
  if ("value" in change && !("valueFrom" in change)) result.delete("valueFrom");
  if ("valueFrom" in change && !("value" in change)) result.delete("value");
  return Object.fromEntries(result);
}

function mergeList(base: unknown[], changes: unknown[], key: string): unknown[] {
  const result = [...base];
  for (const change of changes) {
    const index = result.findIndex((entry) => Object(entry)[key] === Object(change)[key]);
    if (index < 0) result.push(mergeValue({}, change));
    else result[index] = mergeValue(result[index], change);
  }
  return result;
}
