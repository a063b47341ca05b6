import { existsSync, realpathSync, rmdirSync } from "node:fs";
import { attempt } from "es-toolkit";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import type { HostRecord, Identity } from "../../../state/host-record.ts";
import { HawserError } from "../../../util/errors.ts";
import { waitFor } from "../../../util/wait.ts";
import { restoreCniFiles } from "../../cni-files.ts";
import { runCommand, signal, tryCommand } from "../../command.ts";
import { removePods } from "../../cri.ts";
import { listDirectory } from "../../files.ts";
import { listUnmanagedEntries } from "../../kubernetes-files.ts";
import { reloadNetworkManagers } from "../../network-managers.ts";
import { listOwnedPaths, restoreOriginal } from "../../ownership.ts";
import { readRecord } from "../../record.ts";
import { expandPathPattern, listMountPoints, removeTree } from "../../remove-tree.ts";
import { readUnitStates } from "../../systemd.ts";
import { restoreSysctl } from "../../user-sysctls.ts";
import { removeFirewall } from "./firewall.ts";
import { resetNetwork } from "./reset-network.ts";

/**
 * Removes Hawser from this host, if it still belongs to `cluster`. Returns the mounts and unmanaged files that it
 * retained.
 */
export async function reset({
  cluster,
  keepAgent,
}: {
  cluster?: Identity;
  keepAgent?: boolean;
}): Promise<{ kept: string[] }> {
  const record = readRecord();
  if (!record) return { kept: [] };
  if (record.cluster?.caFingerprint !== cluster?.caFingerprint) {
    throw new HawserError(`the host now belongs to the cluster ${record.cluster?.name}`, {
      fix: "Nothing was removed from the host.",
    });
  }
  await stopUnitsAndPods(record);
  await resetNetwork(record);
  await removeFirewall();
  const paths = record.leftovers.paths.flatMap(expandPathPattern);
  await unmountBelow(paths);
  for (const path of listOwnedPaths(record)) restoreOriginal(path);
  const preexistingPaths = new Set(record.before.files);
  const excludedPaths = new Set([...listMountPoints(), ...preexistingPaths, ...listUnmanagedEntries()]);
  const kept = paths.flatMap((path) => removeTree(path, excludedPaths)).filter((path) => !preexistingPaths.has(path));
  restoreCniFiles();
  for (const [key, value] of Object.entries(record.before.sysctls ?? {})) {
    const [error] = attempt(() => restoreSysctl(key, value));
    if (error) kept.push(`sysctl ${key}`);
  }
  await reloadNetworkManagers(listOwnedPaths(record));
  kept.push(...[PATHS.config, PATHS.run].flatMap((path) => removeTree(path)));
  for (const directory of record.folders.toSorted().reverse()) {
    if (existsSync(directory) && listDirectory(directory).length === 0 && !listMountPoints().includes(directory))
      rmdirSync(directory);
  }
  await runCommand("systemctl", ["daemon-reload"]);
  await tryCommand("systemctl", ["reset-failed", "--", ...record.units]);
  if (record.before.containerd) await runCommand("systemctl", ["try-restart", UNITS.containerd]);
  // The record goes last, so that an interrupted reset can be repeated.
  for (const path of keepAgent ? [PATHS.state] : [PATHS.home, PATHS.state]) kept.push(...removeTree(path));
  return { kept };
}

async function stopUnitsAndPods(record: HostRecord): Promise<void> {
  const states = await readUnitStates(record.units);
  const disableUnits = async (units: string[]): Promise<void> => {
    const loaded = units.filter((unit) => states[unit]?.loaded);
    if (loaded.length > 0) await runCommand("systemctl", ["disable", "--now", "--no-reload", "--", ...loaded]);
  };
  await disableUnits(record.units.filter((unit) => unit !== UNITS.containerd));
  // Containers outlive containerd, so one that has stopped is started in order to remove them.
  if (states[UNITS.containerd]?.loaded && (await tryCommand("systemctl", ["start", UNITS.containerd]))) {
    await waitFor("the pods to terminate", { timeoutSeconds: 60, signal }, removePods);
  }
  // With systemd's cgroup driver, the kubelet's slices outlive it and its pods.
  if (record.cluster) await tryCommand("systemctl", ["stop", "kubepods.slice"]);
  if (!record.before.containerd) await disableUnits([UNITS.containerd]);
}

/** Volumes are unmounted, never emptied. A mount that cannot be unmounted is retained with its contents. */
async function unmountBelow(roots: string[]): Promise<void> {
  const prefixes = roots.filter(existsSync).map((root) => `${realpathSync(root)}/`);
  for (const mount of listMountPoints().reverse()) {
    if (prefixes.some((prefix) => mount.startsWith(prefix))) await tryCommand("umount", [mount]);
  }
}
