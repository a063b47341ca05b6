/** What a node update replaces, kept on disk so that a resumed update can still roll back to it. */

import { chmodSync, constants, cpSync, existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { difference, isEqual, omitBy, union } from "es-toolkit";
import type { HostArtifact, HostFile } from "../../../blueprint/types.ts";
import { CONTROL_PLANE, PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS, type ComponentName } from "../../../protocol/rpc.ts";
import { type FileTraits, getFileTraits, type HostRecord } from "../../../state/host-record.ts";
import { HawserError } from "../../../util/errors.ts";
import { tryCommand } from "../../command.ts";
import { readText, replaceAtomically, writeText } from "../../files.ts";
import { readSysctl } from "../../kernel.ts";
import { restoreOriginal } from "../../ownership.ts";
import { readState, requireRecord, updateRecord, writeState } from "../../record.ts";
import { apply, clearPendingRestarts, restoreSelinuxLabels, scheduleRestarts, startUnits } from "./apply.ts";
import { listGeneratedFiles } from "./control-plane.ts";
import { awaitComponents, getGeneratedPath, getManifestPath, parseEtcdVersion, stopComponents } from "./static-pods.ts";

const INDEX_PATH = `${PATHS.checkpoint}/index.json`;

interface Checkpoint extends Pick<HostRecord, "units" | "pending" | "modules" | "format"> {
  /** The paths of the agent and its runtime, if the update replaces them. */
  agentPaths: string[];
  sysctls: Record<string, string>;
  userSysctls?: string[];
  /** Null for a file that did not exist, or whose original a removal restores. */
  files: Record<string, (FileTraits & { content: string; mode: number }) | null>;
  /** Manifests, certificates and kubeconfigs, by path. */
  generatedFiles: Record<string, string | undefined>;
  artifacts: Record<string, HostRecord["artifacts"][string] & { restarts?: string[] }>;
  /** The restarts of each artifact that is not yet on record. It may replace an executable that Hawser did not install. */
  addedArtifacts: Record<string, string[]>;
  /** Set once a new etcd release has run. The old one may be unable to read its data. */
  keepsEtcd?: boolean;
}

export interface CheckpointRequest {
  files: Pick<HostFile, "path" | "restarts" | "userDefined">[];
  agent?: boolean;
  runtime?: boolean;
  artifacts: Pick<HostArtifact, "name" | "restarts">[];
}

function copyExecutable(source: string, destination: string): void {
  cpSync(source, destination, { preserveTimestamps: true, mode: constants.COPYFILE_FICLONE });
}

function createCheckpoint({ units, pending, modules, sysctls, node, format, before }: HostRecord): Checkpoint {
  // A node that was joined manually has no role and no units on record.
  const generatedPaths = (node?.controlPlane ?? existsSync(getManifestPath("etcd"))) ? listGeneratedFiles() : [];
  return {
    format,
    agentPaths: [],
    units: union(units, [UNITS.containerd, UNITS.kubelet]),
    pending,
    modules,
    sysctls: Object.fromEntries(
      sysctls.map((key) => [key, readSysctl(key)]).filter(([, value]) => value !== undefined),
    ),
    userSysctls: Object.keys(before.sysctls ?? {}),
    files: {},
    generatedFiles: Object.fromEntries(generatedPaths.map((path) => [path, readText(path)])),
    artifacts: {},
    addedArtifacts: {},
  };
}

/** What an interrupted update has saved stays as it is, since the host may by now have the faulty version. */
export function saveCheckpoint({ files, artifacts, agent, runtime }: CheckpointRequest): void {
  const record = requireRecord();
  const checkpoint = readState<Checkpoint>(INDEX_PATH) ?? createCheckpoint(record);
  mkdirSync(PATHS.checkpoint, { recursive: true, mode: 0o700 });
  for (const { path, restarts = record.files[path]?.restarts, userDefined } of files) {
    if (path in checkpoint.files) continue;
    // The host's own file may be binary, a link or another user's, which only its backup preserves.
    const content = userDefined && !record.files[path] ? undefined : readText(path);
    const traits = getFileTraits({ ...record.files[path], restarts });
    checkpoint.files[path] = content === undefined ? null : { content, mode: statSync(path).mode & 0o7777, ...traits };
  }
  const agentPaths = [
    ...(agent ? [PATHS.agent, PATHS.cniPlugin] : []),
    ...(runtime ? [PATHS.node, `${PATHS.runtime}/version`] : []),
  ];
  for (const path of difference(agentPaths, checkpoint.agentPaths).filter(existsSync)) {
    copyExecutable(path, join(PATHS.checkpoint, path));
    checkpoint.agentPaths.push(path);
  }
  for (const { name, restarts } of artifacts) {
    const installed = record.artifacts[name];
    if (!installed) checkpoint.addedArtifacts[name] = restarts ?? [];
    if (!installed || checkpoint.artifacts[name] || checkpoint.addedArtifacts[name]) continue;
    const files = omitBy(installed.files, (_, path) => !existsSync(path)) as typeof installed.files;
    for (const path of Object.keys(files)) copyExecutable(path, join(PATHS.checkpoint, path));
    checkpoint.artifacts[name] = { version: installed.version, files, restarts };
  }
  writeState(INDEX_PATH, checkpoint);
}

export function discardCheckpoint(): void {
  rmSync(INDEX_PATH, { force: true });
  rmSync(PATHS.checkpoint, { recursive: true, force: true });
}

/** To be called when this host's etcd member is healthy. */
export function recordEtcdStart(): void {
  const checkpoint = readState<Checkpoint>(INDEX_PATH);
  const path = getManifestPath("etcd");
  if (checkpoint && parseEtcdVersion(checkpoint.generatedFiles[path]) !== parseEtcdVersion(readText(path)))
    writeState(INDEX_PATH, { ...checkpoint, keepsEtcd: true });
}

/** Restores the saved executables and files, and restarts what reads them. */
export async function restoreCheckpoint({ timeoutSeconds }: { timeoutSeconds: number }): Promise<void> {
  const checkpoint = readState<Checkpoint>(INDEX_PATH);
  if (!checkpoint) throw new HawserError(`${INDEX_PATH} does not exist`);
  const { units, pending, keepsEtcd } = checkpoint;
  await restoreAgent(checkpoint);
  await restoreArtifacts(checkpoint);
  await restoreFiles(checkpoint);
  // A unit that has crash-looped may have reached its start limit.
  await tryCommand("systemctl", ["reset-failed", "--", ...units]);
  await startUnits({ units: [UNITS.containerd] });
  const components = await restoreGeneratedFiles(checkpoint);
  await startUnits({ units });
  await awaitComponents({ components, timeoutSeconds });
  // With a newer etcd than its kubeadm configuration names, the control plane must be generated again.
  if (keepsEtcd || pending.includes(CONTROL_PLANE)) scheduleRestarts([CONTROL_PLANE]);
  else clearPendingRestarts(CONTROL_PLANE);
  discardCheckpoint();
}

async function restoreExecutables(paths: string[]): Promise<void> {
  for (const path of paths)
    replaceAtomically(path, undefined, (temporaryPath) => copyExecutable(join(PATHS.checkpoint, path), temporaryPath));
  await restoreSelinuxLabels(paths);
}

async function restoreAgent({ agentPaths, format }: Checkpoint): Promise<void> {
  if (agentPaths.length === 0) return;
  // First, since the old agent may be unable to read the new format.
  updateRecord((record) => {
    record.format = format;
  });
  scheduleRestarts([UNITS.agent]);
  await restoreExecutables(agentPaths);
}

async function restoreArtifacts({ artifacts, addedArtifacts }: Checkpoint): Promise<void> {
  for (const [name, restarts] of Object.entries(addedArtifacts)) {
    const paths = Object.keys(requireRecord().artifacts[name]?.files ?? {});
    if (paths.length > 0) scheduleRestarts(restarts);
    for (const path of paths) restoreOriginal(path);
    updateRecord((record) => void delete record.artifacts[name]);
  }
  for (const [name, { version, files, restarts = [] }] of Object.entries(artifacts)) {
    const installed = requireRecord().artifacts[name];
    if (isEqual(installed, { version, files })) continue;
    scheduleRestarts(restarts);
    await restoreExecutables(Object.keys(files));
    updateRecord((record) => {
      // An executable that only the new release has stays on record, for `down` to remove.
      record.artifacts[name] = { version, files: { ...installed?.files, ...files } };
    });
  }
}

async function restoreFiles({ files, modules, sysctls, userSysctls }: Checkpoint): Promise<void> {
  const record = requireRecord();
  const entries = Object.entries(files);
  const write = entries.flatMap(([path, file]) => {
    if (!file) return [];
    // A user-defined file's record has its mode, and may have been deleted.
    if (file.content !== readText(path) || file.userDefined) return { path, ...file };
    // Only its mode can have changed, which needs no restart.
    chmodSync(path, file.mode);
    return [];
  });
  const remove = entries.flatMap(([path, file]) => (!file && record.files[path] ? path : []));
  await apply({
    write,
    remove,
    planned: [],
    modules,
    sysctls,
    userSysctls,
    cleanupTargets: record.leftovers,
    isRollback: true,
  });
  // A kubelet that cannot reach the API stops no pod, so it would not replace a faulty balancer.
  if (write.some(({ path }) => path.startsWith(PATHS.manifests))) scheduleRestarts([UNITS.kubelet]);
}

/** Returns the components whose manifest it has restored. */
async function restoreGeneratedFiles({ generatedFiles, keepsEtcd }: Checkpoint): Promise<ComponentName[]> {
  const keptPaths = keepsEtcd ? [getManifestPath("etcd"), getGeneratedPath("etcd")] : [];
  const changed = Object.entries(generatedFiles).filter(
    ([path, content]) => !keptPaths.includes(path) && content !== readText(path),
  );
  const components = COMPONENTS.filter((name) => changed.some(([path]) => path === getManifestPath(name)));
  // The API server first, because its requests would stall without its etcd.
  for (const group of [components.filter((name) => name !== "etcd"), components.filter((name) => name === "etcd")])
    if (group.length > 0) await stopComponents({ components: group, bypassesKubelet: true });
  for (const [path, content = ""] of changed) writeText(path, content, 0o600);
  await restoreSelinuxLabels(changed.map(([path]) => path));
  return components;
}
