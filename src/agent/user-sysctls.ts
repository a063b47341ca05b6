/** `hosts.sysctls`, each of which returns to the value that the host had before. */
import { pickBy } from "es-toolkit";
import type { HostRecord } from "../state/host-record.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { readSysctl, setSysctl } from "./kernel.ts";
import { requireRecord, updateRecord } from "./record.ts";

/** Skips a key that the kernel does not have yet: its module may still be loaded. */
export function recordOriginalSysctls(record: HostRecord, keys: string[]): void {
  for (const key of keys) {
    const value = record.before.sysctls?.[key] ?? readSysctl(key);
    if (value !== undefined) record.before.sysctls = { ...record.before.sysctls, [key]: value };
  }
}

/** A key that has disappeared, with its interface or module, has no value to restore. */
export function restoreSysctl(key: string, value: string): void {
  if (readSysctl(key) !== undefined) setUserSysctl(key, value);
}

/** Sets `sysctls`, and restores every key that an earlier call set and that `sysctls` lacks. */
export function applyUserSysctls(sysctls: Record<string, string>): void {
  updateRecord((record) => recordOriginalSysctls(record, Object.keys(sysctls)));
  const originals = requireRecord().before.sysctls;
  if (originals) {
    for (const [key, value] of Object.entries(originals)) if (!(key in sysctls)) restoreSysctl(key, value);
    updateRecord((record) => {
      record.before.sysctls = pickBy(originals, (_, key) => key in sysctls) as typeof originals;
    });
  }
  for (const [key, value] of Object.entries(sysctls)) setUserSysctl(key, value);
}

function setUserSysctl(key: string, value: string): void {
  if (readSysctl(key) === undefined) {
    throw new HawserError(`the kernel has no sysctl ${key}`, {
      fix: "Correct its name, or list the module that provides it in hosts.modules.",
    });
  }
  try {
    setSysctl(key, value);
  } catch (cause) {
    throw new HawserError(`the kernel rejects the sysctl ${key}=${value}: ${getErrorMessage(cause)}`, { cause });
  }
  const actualValue = readSysctl(key);
  if (actualValue === value) return;
  throw new HawserError(`the sysctl ${key} was set to ${value}, but reads as ${actualValue}`, {
    fix: "Write the value as `sysctl -n` prints it.",
  });
}
