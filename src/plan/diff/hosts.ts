import { difference, uniq } from "es-toolkit";
import type { HostState } from "../../agent/rpc/handlers/observe.ts";
import type { ClusterNode, HostArtifact, HostBlueprint, HostFile } from "../../blueprint/types.ts";
import { compareVersions } from "../../catalog/version.ts";
import { BALANCER, CONTROL_PLANE, PATHS, UNITS } from "../../protocol/paths.ts";
import { ISSUED_BY_KUBEADM } from "../../state/pki.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { listConflictingCniFiles } from "./conflicting-cni.ts";

/** `up` renews credentials that expire within this period. */
export const RENEW_WITHIN_MS = 30 * 24 * 3600 * 1000;

/** Restarting these takes a node, or a part of it, out of service for a moment. */
export const DISRUPTIVE: string[] = [UNITS.kubelet, UNITS.containerd, CONTROL_PLANE];

export type FileWrite = HostFile & {
  mode: number;
  /** The content on the host is a secret, so no diff is shown. */
  replacesSecret?: boolean;
  /** Any content on the host is the host's own and may be a secret, so only the new content is shown. */
  replacesUnmanaged?: boolean;
};

export function getFileMode({ mode, secret }: HostFile): number {
  return mode ?? (secret ? 0o600 : 0o644);
}

/** The difference between a host and its blueprint. */
export interface HostDiff {
  agent: boolean;
  /** The Node.js version to upgrade the host to. */
  runtime?: string;
  executables: string[];
  artifacts: HostArtifact[];
  images: string[];
  write: FileWrite[];
  remove: string[];
  /** Unmanaged CNI files that would take precedence over the managed one. */
  disable: string[];
  /** Modules and settings that the running kernel lacks. */
  kernel: string[];
  /** Units that are not running. */
  start: string[];
  /** Running units that must restart, and `CONTROL_PLANE` if that must be generated. */
  restart: string[];
  kubeletCredential: boolean;
  /** True if a spec change, not drift or certificate expiry, restarts the node or alters how it starts pods. */
  reconfigures: boolean;
}

export interface DiffOptions {
  now: number;
  renewCertificates?: boolean;
  /** The minimum Node.js version. */
  runtime?: string;
  getVersion(artifact: HostArtifact): string;
}

export function diffHost(node: ClusterNode, desired: HostBlueprint, state: HostState, options: DiffOptions): HostDiff {
  const { installed, record } = state;
  const files = desired.files.map((file) => ({ ...file, mode: getFileMode(file) }));
  const rewritten = files.filter(({ path, content }) => installed.files[path]?.sha256 !== computeSha256(content));
  // A wrong mode is corrected without a restart.
  const modeChanges = difference(files, rewritten).filter(({ path, mode }) => installed.files[path]?.mode !== mode);
  const remove = difference(
    Object.keys(record?.files ?? {}),
    files.map(({ path }) => path),
  );
  const artifacts = desired.artifacts
    .map((artifact) => ({ ...artifact, version: options.getVersion(artifact) }))
    .filter(({ name, version }) => installed.artifacts[name] !== version);

  const specRestarts = [
    ...(record?.pending ?? []),
    ...rewritten.flatMap(({ path, content, restarts }) =>
      record?.files[path]?.sha256 === computeSha256(content) ? [] : (restarts ?? []),
    ),
    ...remove.flatMap((path) => record?.files[path]?.restarts ?? []),
    ...artifacts.flatMap(({ name, version, restarts }) =>
      record?.artifacts[name]?.version === version ? [] : (restarts ?? []),
    ),
  ];
  const isExpiring = (expires: number | undefined): boolean => !expires || expires - options.now < RENEW_WITHIN_MS;
  const kubeletCredential = Boolean(options.renewCertificates) || isExpiring(state.kubeletCredentialExpires);
  const { generated, certificates, hasInheritedProxy } = state.controlPlane;
  const hasExpiringCertificate = Object.entries(certificates).some(
    ([name, expires]) => ISSUED_BY_KUBEADM.test(name) && isExpiring(expires),
  );
  const hasOldRuntime = installed.runtime && options.runtime && compareVersions(installed.runtime, options.runtime) < 0;
  const agent = !installed.agent || Boolean(hasOldRuntime);
  const restarts = uniq([
    ...specRestarts,
    ...[...rewritten, ...artifacts].flatMap(({ restarts }) => restarts ?? []),
    ...(agent ? [UNITS.agent] : []),
    ...(kubeletCredential ? [UNITS.kubelet] : []),
    ...(node.controlPlane && (options.renewCertificates || !generated || hasExpiringCertificate || hasInheritedProxy)
      ? [CONTROL_PLANE]
      : []),
  ]);
  // The agent's config differs on every host with record format 1, regardless of the spec.
  const isPodSettingChange = ({ path, content, startsPods }: HostFile): boolean =>
    Boolean(startsPods) &&
    record?.files[path]?.sha256 !== computeSha256(content) &&
    !(record?.format === 1 && path === PATHS.agentConfig);
  const isUserFileChange = ({ path, content, mode, userDefined }: FileWrite): boolean =>
    Boolean(userDefined) &&
    (record?.files[path]?.sha256 !== computeSha256(content) || record.files[path].mode !== mode);
  const withReplacedTraits = (file: FileWrite): FileWrite => {
    const recorded = record?.files[file.path];
    if (recorded?.secret) return { ...file, replacesSecret: true };
    return file.userDefined && !recorded ? { ...file, replacesUnmanaged: true } : file;
  };
  const isRunning = (unit: string): boolean => state.activeUnits.includes(unit === BALANCER ? UNITS.kubelet : unit);
  return {
    agent,
    ...(hasOldRuntime && { runtime: options.runtime }),
    executables: difference(desired.executables, installed.executables),
    artifacts,
    images: difference(desired.images, installed.images),
    write: [...rewritten, ...modeChanges.map((file) => ({ ...file, restarts: [] }))].map(withReplacedTraits),
    remove,
    disable: listConflictingCniFiles(desired, state),
    kernel: [
      ...difference(desired.modules, installed.modules),
      ...Object.entries(desired.sysctls).flatMap(([key, value]) =>
        installed.sysctls[key] === value ? [] : [`${key}=${value}`],
      ),
      ...Object.entries(record?.before.sysctls ?? {}).flatMap(([key, value]) =>
        key in desired.sysctls ? [] : [`${key}=${value}`],
      ),
    ],
    start: difference(desired.units, installed.units),
    restart: restarts.filter((unit) => (unit === CONTROL_PLANE ? node.controlPlane : isRunning(unit))),
    kubeletCredential,
    reconfigures:
      specRestarts.some((unit) => DISRUPTIVE.includes(unit)) ||
      rewritten.some(isPodSettingChange) ||
      [...rewritten, ...modeChanges].some(isUserFileChange) ||
      remove.some((path) => record?.files[path]?.userDefined) ||
      artifacts.some(
        ({ name, version, startsPods }) => startsPods && (record?.artifacts[name]?.version ?? version) !== version,
      ),
  };
}

export function isEmptyDiff({ agent, kubeletCredential, reconfigures: _, runtime: __, ...lists }: HostDiff): boolean {
  return !agent && !kubeletCredential && Object.values(lists).every((list) => list.length === 0);
}
