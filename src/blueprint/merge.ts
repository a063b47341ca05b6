import { cloneDeep, mergeWith } from "es-toolkit";
import type { HostPart } from "./types.ts";

/** Flags in the form of kubeadm's `extraArgs`. */
export function toKubeadmArgs(values: Record<string, string | number>): { name: string; value: string }[] {
  return Object.entries(values).map(([name, value]) => ({ name, value: String(value) }));
}

/** Deep-merges `parts`, concatenating arrays. */
export function mergeHostParts(...parts: HostPart[]): HostPart {
  const concatArrays = (a: unknown, b: unknown): unknown => (Array.isArray(a) ? a.concat(b ?? []) : undefined);
  return parts.reduce((merged, part) => mergeWith(merged, cloneDeep(part), concatArrays), {});
}
