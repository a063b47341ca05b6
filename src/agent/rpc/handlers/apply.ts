import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { difference, pick, union } from "es-toolkit";
import type { HostBlueprint, HostFile } from "../../../blueprint/types.ts";
import { BALANCER, PATHS, UNITS } from "../../../protocol/paths.ts";
import { createFileRecord, RECORD_FORMAT } from "../../../state/host-record.ts";
import { HawserError } from "../../../util/errors.ts";
import { disableCniFiles } from "../../cni-files.ts";
import { hasExecutable, runCommand, tryCommand } from "../../command.ts";
import { listRunningContainers, signalContainer } from "../../cri.ts";
import { checkEvictionThresholds } from "../../eviction.ts";
import { readText, requireReplaceableFile, writeText } from "../../files.ts";
import { loadModule, setSysctl } from "../../kernel.ts";
import { explainUnitFailure } from "../../logs.ts";
import { reloadNetworkManagers } from "../../network-managers.ts";
import { backUpOriginals, recordExistingContents, recordNewDirectories, restoreOriginal } from "../../ownership.ts";
import { requireRecord, updateRecord } from "../../record.ts";
import { applyUserSysctls, recordOriginalSysctls } from "../../user-sysctls.ts";
import { validateStagedFile } from "../../validation.ts";
import { endAddressRelease } from "./floating-addresses.ts";
import { detectSecurityModule } from "./machine.ts";
import { installExtraModules } from "./packages.ts";

/** Represents `systemctl daemon-reload` among the pending restarts. */
const RELOAD = "systemd";
/** Every container engine on a host shares this directory, so it is removed only if it is left empty. */
const CNI_RESULT = "/var/lib/cni/results/*";

export interface HostChanges extends Pick<HostBlueprint, "modules" | "sysctls" | "userSysctls" | "cleanupTargets"> {
  write: (HostFile & { mode: number })[];
  remove: string[];
  disable?: string[];
  /** Every file that the host will have. Another process may create their directories before they are written. */
  planned: string[];
  /** Restored files are not validated: the node ran with them. */
  isRollback?: boolean;
}

/** Writes and removes files. The restarts that they require are recorded first, and performed by `startUnits`. */
export async function apply(changes: HostChanges): Promise<void> {
  const { write, remove, disable = [], planned, modules, sysctls, userSysctls = [], cleanupTargets } = changes;
  // containerd and the network plugins create the parents of these at run time.
  const runtimePaths = [CNI_RESULT, `${PATHS.cniConfig}/*`, ...cleanupTargets.paths];
  // First, since a staged copy creates its directory.
  updateRecord((record) => recordNewDirectories(record, [...planned, ...runtimePaths]));
  for (const file of changes.isRollback ? [] : write) {
    requireReplaceableFile(file.path);
    checkEvictionThresholds(file);
    await validateStagedFile(file);
  }
  const paths = write.map(({ path }) => path);
  updateRecord((record) => {
    recordExistingContents(record, cleanupTargets.paths);
    backUpOriginals(record, paths);
    recordOriginalSysctls(record, userSysctls);
    record.modules = modules;
    record.sysctls = Object.keys(sysctls);
    for (const kind of [
      "links",
      "tables",
      "chains",
      "paths",
      "routes",
      "routeTables",
      "ipsets",
      "ruleComments",
    ] as const) {
      record.leftovers[kind] = union(record.leftovers[kind] ?? [], cleanupTargets[kind] ?? []);
    }
    const restarts = [
      ...write.flatMap((file) => file.restarts ?? []),
      ...remove.flatMap((path) => record.files[path]?.restarts ?? []),
    ];
    const reload = [...paths, ...remove].some((path) => path.startsWith(PATHS.units)) ? [RELOAD] : [];
    record.pending = union(record.pending, [...restarts, ...reload]);
    for (const file of write) record.files[file.path] = createFileRecord(file);
  });
  disableCniFiles(disable);
  for (const path of [...paths, ...remove]) rmSync(getDeferredPath(path), { force: true });
  const { units } = requireRecord();
  for (const { path, content, mode, deferredUntil = "" } of write)
    writeText(units.includes(deferredUntil) ? getDeferredPath(path) : path, content, mode);
  const removedUnits = units.filter((unit) => remove.includes(`${PATHS.units}/${unit}`));
  if (removedUnits.length > 0)
    await tryCommand("systemctl", ["disable", "--now", "--no-reload", "--", ...removedUnits]);
  for (const path of remove) restoreOriginal(path);
  updateRecord((record) => {
    record.units = difference(record.units, removedUnits);
    record.pending = difference(record.pending, removedUnits);
    for (const path of remove) delete record.files[path];
  });
  await restoreSelinuxLabels([...paths, ...remove].filter((path) => existsSync(path)));
  await reloadNetworkManagers(paths);
  for (const module of modules) await loadModule(module, hasExecutable("dnf") ? installExtraModules : undefined);
  for (const [key, value] of Object.entries(sysctls)) if (!userSysctls.includes(key)) setSysctl(key, value);
  applyUserSysctls(pick(sysctls, userSysctls));
}

/**
 * A file that must not take effect before a restart waits under this name. Restarting the kubelet at once is no
 * alternative: it would then not stop the static pods whose manifests are removed next.
 */
const getDeferredPath = (path: string): string => `${path}.deferred`;

function commitDeferredFiles(restartedUnits: string[]): void {
  for (const [path, { deferredUntil = "" }] of Object.entries(requireRecord().files)) {
    if (restartedUnits.includes(deferredUntil) && existsSync(getDeferredPath(path)))
      renameSync(getDeferredPath(path), path);
  }
}

export async function restoreSelinuxLabels(paths: string[]): Promise<void> {
  if (paths.length > 0 && detectSecurityModule() === "selinux") await runCommand("restorecon", ["-R", ...paths]);
}

export function scheduleRestarts(restarts: string[]): void {
  updateRecord((record) => {
    record.pending = union(record.pending, restarts);
  });
}

export function clearPendingRestarts(...restarts: string[]): void {
  updateRecord((record) => {
    record.pending = difference(record.pending, restarts);
  });
}

/** Enables and starts `units`, or restarts those that have a pending restart. */
export async function startUnits({ units }: { units: string[] }): Promise<void> {
  const { pending, units: previousUnits } = requireRecord();
  updateRecord((record) => {
    record.units = union(record.units, units);
  });
  await runCommand("systemctl", ["enable", "--no-reload", "--", ...units]);
  if (pending.includes(RELOAD)) await runCommand("systemctl", ["daemon-reload"]);
  for (const unit of units) {
    await runCommand("systemctl", [pending.includes(unit) ? "restart" : "start", "--", unit]).catch(async (error) => {
      throw new HawserError(`${unit} does not start:${await explainUnitFailure(unit)}`, { cause: error });
    });
  }
  commitDeferredFiles(units);
  clearPendingRestarts(RELOAD, ...units);
  if (!pending.includes(BALANCER) || !units.includes(UNITS.kubelet)) return;
  if (previousUnits.includes(UNITS.kubelet)) await reloadBalancer();
  clearPendingRestarts(BALANCER);
}

/** A reload keeps the port open. During a restart, clients would be refused and would back off for up to a minute. */
async function reloadBalancer(): Promise<void> {
  for (const id of await listRunningContainers(BALANCER)) await signalContainer(id, "SIGUSR2");
}

/** Where the bootstrap script started this process from: the installation directory, or a temporary directory. */
const sessionPaths = { runtime: dirname(dirname(process.execPath)), agent: process.argv[1] ?? PATHS.agent };

/** Defined by the build. */
declare const CNI_PLUGIN_SOURCE: string;

let isAdopted = false;

export function isAgentInstalled(): boolean {
  const isTemporary = Object.values(sessionPaths).some((path) => path.includes("/.hawser."));
  return isAdopted || (!isTemporary && readText(PATHS.cniPlugin) === CNI_PLUGIN_SOURCE);
}

export function readRuntimeVersion(): string | undefined {
  return (readText(`${sessionPaths.runtime}/version`) ?? readText(`${PATHS.runtime}/version`))?.trim();
}

/** Installs the runtime and the agent that this session runs on. */
export async function adoptAgent(): Promise<void> {
  scheduleRestarts([UNITS.agent]);
  await installAgent();
  // Last, since the agent that this replaces cannot read it.
  updateRecord((record) => {
    record.format = RECORD_FORMAT;
  });
}

export async function installAgent(): Promise<void> {
  mkdirSync(PATHS.home, { recursive: true });
  if (sessionPaths.runtime.includes("/.hawser.") && existsSync(sessionPaths.runtime)) {
    rmSync(PATHS.runtime, { recursive: true, force: true });
    renameSync(sessionPaths.runtime, PATHS.runtime);
  }
  writeText(PATHS.cniPlugin, CNI_PLUGIN_SOURCE, 0o644);
  writeText(PATHS.agent, readFileSync(sessionPaths.agent, "utf8"), 0o644);
  await restoreSelinuxLabels([PATHS.home]);
  isAdopted = true;
}

export function markInterrupted({ interrupted }: { interrupted: boolean }): void {
  updateRecord((record) => {
    record.interrupted = interrupted || undefined;
  });
  if (!interrupted) endAddressRelease();
}
