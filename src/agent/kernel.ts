import { existsSync, writeFileSync } from "node:fs";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { runCommand, tryCommand } from "./command.ts";
import { readText } from "./files.ts";

/** When built into the kernel, these modules have no entry in /sys/module. */
const BUILTIN_CHECKS: Record<string, () => boolean> = {
  br_netfilter: () => existsSync("/proc/sys/net/bridge/bridge-nf-call-iptables"),
  overlay: () => /\boverlay$/m.test(readText("/proc/filesystems") ?? ""),
};

export async function hasModule(name: string): Promise<boolean> {
  if (existsSync(`/sys/module/${name}`) || BUILTIN_CHECKS[name]?.()) return true;
  // A built-in module passes the first and fails the second; one that merely could be loaded passes both.
  return (
    (await tryCommand("modprobe", ["--dry-run", name])) &&
    !(await tryCommand("modprobe", ["--dry-run", "--first-time", name]))
  );
}

/** `install` fetches further modules, for a second attempt. */
export async function loadModule(name: string, install?: () => Promise<unknown>): Promise<void> {
  if (await hasModule(name)) return;
  const runModprobe = (): Promise<string> => runCommand("modprobe", [name]);
  await runModprobe()
    .catch((error) => (install ? install().then(runModprobe) : Promise.reject(error)))
    .catch((cause) => {
      throw new HawserError(`the kernel module ${name} cannot be loaded: ${getErrorMessage(cause)}`, {
        fix: "Install the modules of the running kernel (linux-modules-extra, kernel-modules-extra), or reboot into the installed one.",
      });
    });
}

/** In a key, a slash stands for a dot within a name, as in sysctl.d. */
function getSysctlPath(key: string): string {
  return `/proc/sys/${key.replace(/[./]/g, (separator) => (separator === "." ? "/" : "."))}`;
}

/** The numbers of a vector are separated by spaces, where the kernel prints tabs. */
export function readSysctl(key: string): string | undefined {
  return readText(getSysctlPath(key))?.trim().replace(/\s+/g, " ");
}

export function setSysctl(key: string, value: string): void {
  // Without the line break, an empty value would write nothing.
  if (readSysctl(key) !== value) writeFileSync(getSysctlPath(key), `${value}\n`);
}
