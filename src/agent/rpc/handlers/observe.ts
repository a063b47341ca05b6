import { existsSync, statSync } from "node:fs";
import { intersection, union } from "es-toolkit";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import type { Applied } from "../../../state/applied.ts";
import type { HostRecord } from "../../../state/host-record.ts";
import { computeSha256 } from "../../../util/checksum.ts";
import { listCniFiles } from "../../cni-files.ts";
import { runCommand } from "../../command.ts";
import { listDirectory, readText, requireReplaceableFile } from "../../files.ts";
import { hasModule, readSysctl } from "../../kernel.ts";
import { getOriginalPath } from "../../ownership.ts";
import { readRecord, readState } from "../../record.ts";
import { readUnitStates } from "../../systemd.ts";
import { readTokenClaims, type TokenClaims } from "../../token.ts";
import { isAgentInstalled, readRuntimeVersion } from "./apply.ts";
import { readFileStamp } from "./artifacts.ts";
import { type ControlPlaneState, observeControlPlane } from "./control-plane.ts";
import { type FirewallState, observeFirewall } from "./firewall.ts";
import { getCaFingerprint, getCertificateExpiry } from "./identity.ts";
import { listImages } from "./images.ts";
import { type Machine, observeMachine } from "./machine.ts";
import { hasContainerdUnit, isInstalled } from "./packages.ts";
import { listSnapshots, type Snapshot } from "./snapshot.ts";

/** The part of the record that is still accurate. */
export interface Installed {
  agent: boolean;
  /** The version of the Node.js that this session runs on. */
  runtime?: string;
  executables: string[];
  modules: string[];
  sysctls: Record<string, string | undefined>;
  files: Record<string, { sha256: string; mode: number }>;
  /** Versions, by name. */
  artifacts: Record<string, string>;
  cached: string[];
  images: string[];
  /** Those that are enabled and running. */
  units: string[];
}

export interface HostState {
  machine: Machine;
  record?: HostRecord;
  applied?: Applied;
  installed: Installed;
  /** Of the recorded units, the kubelet and containerd: those that run, enabled or not. */
  activeUnits: string[];
  unmanagedContainerd?: { config: string; version?: string };
  /** Absent if nft is not installed. */
  nftVersion?: string;
  /** A path which shows that some Kubernetes is or was installed here. */
  kubernetesMarkerPath?: string;
  cniFiles?: string[];
  caFingerprint?: string;
  kubeletCredentialExpires?: number;
  kubeletServingExpires?: number;
  token?: TokenClaims;
  controlPlane: ControlPlaneState;
  firewall?: FirewallState;
  newestSnapshot?: Snapshot;
}

const KUBERNETES_MARKER_PATHS = [
  PATHS.ca,
  PATHS.kubeletKubeconfig,
  `${PATHS.etcd}/member`,
  `${PATHS.manifests}/kube-apiserver.yaml`,
  `${PATHS.kubernetes}/admin.conf`,
  `${PATHS.kubernetes}/ssl`,
  `${PATHS.kubelet}/kubeconfig`,
  "/var/lib/rancher/k3s/agent",
  "/var/lib/rancher/rke2/agent",
  "/var/lib/k0s",
  "/var/snap/microk8s",
];

export async function observe(): Promise<HostState> {
  const record = readRecord();
  const applied = readState<Applied>(PATHS.applied);
  // The caller validates the file, and names what is wrong with it.
  const backupDirectory = applied?.spec?.backup?.folder;
  const machine = observeMachine();
  const [installed, units, controlPlane, firewall, hadContainerd, nftVersion] = await Promise.all([
    observeInstalled(record),
    readUnitStates(machine.systemd ? union(record?.units ?? [], [UNITS.kubelet, UNITS.containerd]) : []),
    observeControlPlane(),
    observeFirewall(),
    record?.before.containerd ?? (machine.systemd && hasContainerdUnit()),
    readVersion("nft"),
  ]);
  const unmanagedConfigPath = record?.files[PATHS.containerdConfig]
    ? getOriginalPath(PATHS.containerdConfig)
    : PATHS.containerdConfig;
  const activeUnits = Object.keys(units).filter((unit) => units[unit]?.active);
  return {
    machine,
    record,
    applied,
    installed: {
      ...installed,
      units: intersection(record?.units ?? [], activeUnits).filter((unit) => units[unit]?.enabled),
    },
    activeUnits,
    unmanagedContainerd: hadContainerd
      ? { config: readText(unmanagedConfigPath) ?? "", version: await readVersion("containerd") }
      : undefined,
    nftVersion,
    kubernetesMarkerPath: KUBERNETES_MARKER_PATHS.find(existsSync),
    cniFiles: listCniFiles(),
    caFingerprint: getCaFingerprint(readText(PATHS.ca)),
    kubeletCredentialExpires: getCertificateExpiry(readText(PATHS.kubeletCredential)),
    kubeletServingExpires: getCertificateExpiry(readText(`${PATHS.kubelet}/pki/kubelet-server-current.pem`)),
    token: readTokenClaims(),
    controlPlane,
    firewall,
    newestSnapshot:
      backupDirectory && record?.cluster ? listSnapshots(backupDirectory, record.cluster).at(-1) : undefined,
  };
}

async function readVersion(executable: string): Promise<string | undefined> {
  return /\d+\.\d+\.\d+/.exec(await runCommand(executable, ["--version"]).catch(() => ""))?.[0];
}

async function observeInstalled(record: HostRecord | undefined): Promise<Omit<Installed, "units">> {
  const filterAsync = async (names: string[] = [], predicate: (name: string) => Promise<boolean>): Promise<string[]> =>
    (await Promise.all(names.map(async (name) => ((await predicate(name)) ? [name] : [])))).flat();
  const [executables, modules, images] = await Promise.all([
    filterAsync(record?.programs, isInstalled),
    filterAsync(record?.modules, hasModule),
    record ? listImages() : [],
  ]);
  const intact = Object.entries(record?.artifacts ?? {}).filter(([, { files }]) =>
    Object.entries(files).every(([path, stamp]) => readFileStamp(path) === stamp),
  );
  const files = Object.keys(record?.files ?? {}).flatMap((path) => {
    const content = readText(path);
    return content === undefined
      ? []
      : [[path, { sha256: computeSha256(content), mode: statSync(path).mode & 0o7777 }]];
  });
  return {
    agent: isAgentInstalled(),
    runtime: readRuntimeVersion(),
    executables,
    modules,
    sysctls: Object.fromEntries((record?.sysctls ?? []).map((key) => [key, readSysctl(key)])),
    files: Object.fromEntries(files),
    artifacts: Object.fromEntries(intact.map(([name, { version }]) => [name, version])),
    cached: listDirectory(PATHS.cache),
    images,
  };
}

export function readFiles({ paths }: { paths: string[] }): Record<string, string | undefined> {
  for (const path of paths) requireReplaceableFile(path);
  return Object.fromEntries(paths.map((path) => [path, readText(path)]));
}
