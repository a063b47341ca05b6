import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { difference } from "es-toolkit";
import { parse } from "yaml";
import { CONTROL_PLANE, PATHS } from "../../../protocol/paths.ts";
import { COMPONENTS, CONTROLLERS, type ComponentName, ISSUER_FLAG } from "../../../protocol/rpc.ts";
import { PORTS } from "../../../spec/ports.ts";
import type { EtcdIdentity } from "../../../state/host-record.ts";
import { HawserError } from "../../../util/errors.ts";
import { toYaml } from "../../../util/formats.ts";
import type { Settings } from "../../../util/merge.ts";
import { readText, writeText } from "../../files.ts";
import { parseCredentials, withServer } from "../../kubeconfig.ts";
import { isKubernetesEntry } from "../../kubernetes-files.ts";
import { isListening } from "../../probe/attempt.ts";
import { readRecord, requireRecord } from "../../record.ts";
import { ADMIN_KUBECONFIG } from "./api.ts";
import { clearPendingRestarts, restoreSelinuxLabels } from "./apply.ts";
import { hasEtcdData, readEtcdIdentity, sealCommand } from "./etcd-identity.ts";
import { issueHealthCertificate, useHealthCertificate } from "./health-certificate.ts";
import { getCertificateExpiry, hasPki, PKI_FILES, readPki, writePki } from "./identity.ts";
import { readKubeadmConfig, withKubeadm } from "./kubeadm.ts";
import {
  getGeneratedPath,
  getManifestPath,
  listChangedComponents,
  listFailingComponents,
  readApiServerVersion,
  readEtcdAlarm,
  readEtcdVersion,
} from "./static-pods.ts";

const KUBECONFIGS = ["admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf"];
const PROXY_VARIABLE = /(?<=name: "?)\w+_proxy\b/gi;

export interface ControlPlaneState {
  hasPki: boolean;
  hasEtcdData: boolean;
  /** Absent if this host's member does not respond. */
  etcdIdentity?: EtcdIdentity;
  generated: boolean;
  /** Whether kubeadm has copied a proxy variable from its own environment into a manifest. */
  hasInheritedProxy?: boolean;
  /** Components whose manifest is not the one that was generated. */
  drifted: ComponentName[];
  /** The version that its API server's manifest names. */
  version?: string;
  /** The token issuers that this manifest names. */
  issuers?: string[];
  etcdVersion?: string;
  etcdAlarm?: string;
  /** A slow or partitioned member fails its health check, but may still vote. */
  etcdListens?: boolean;
  /** The components that fail their health check. */
  failing: ComponentName[];
  /** The mode of the documented kubeconfig, if that is there and current. */
  kubeconfigMode?: number;
  /** When each certificate expires, in milliseconds since the Unix epoch. */
  certificates: Record<string, number | undefined>;
}

function listFilesRecursively(directory: string): string[] {
  if (!existsSync(directory)) return [];
  return readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((name) =>
    statSync(join(directory, name)).isFile(),
  );
}

export async function observeControlPlane(): Promise<ControlPlaneState> {
  const published = readText(PATHS.kubeconfig);
  const certificates = [
    ...listFilesRecursively(PATHS.pki).flatMap((name) =>
      name.endsWith(".crt") ? [[name, readText(join(PATHS.pki, name))]] : [],
    ),
    ...KUBECONFIGS.flatMap((name) => {
      const text = existsSync(PATHS.generated) && readText(join(PATHS.kubernetes, name));
      return text ? [[name, parseCredentials(text).cert]] : [];
    }),
  ];
  const peerAddress = readRecord()?.node?.addresses[0];
  const [etcdAlarm, etcdListens, failing, etcdIdentity] = await Promise.all([
    readEtcdAlarm(),
    hasEtcdData() && peerAddress !== undefined && isListening(peerAddress, PORTS.etcdPeer),
    listFailingComponents(),
    hasEtcdData() ? readEtcdIdentity().catch(() => undefined) : undefined,
  ]);
  return {
    hasPki: hasPki(),
    hasEtcdData: hasEtcdData(),
    etcdIdentity,
    generated: existsSync(ADMIN_KUBECONFIG) && COMPONENTS.every((component) => existsSync(getGeneratedPath(component))),
    hasInheritedProxy: hasInheritedProxy(),
    drifted: existsSync(PATHS.generated) ? listChangedComponents() : [],
    version: readApiServerVersion(),
    issuers: readIssuers(),
    etcdVersion: readEtcdVersion(),
    etcdAlarm,
    etcdListens,
    failing,
    kubeconfigMode: isPublished(published) ? statSync(PATHS.kubeconfig).mode & 0o777 : undefined,
    certificates: Object.fromEntries(certificates.map(([name, pem]) => [name, getCertificateExpiry(pem)])),
  };
}

function hasInheritedProxy(): boolean {
  const configuration = readText(PATHS.kubeadmConfig) ?? "";
  const names = COMPONENTS.flatMap((component) => readText(getGeneratedPath(component))?.match(PROXY_VARIABLE) ?? []);
  return names.some((name) => !configuration.includes(name));
}

/** All that `generateControlPlane` and `installManifests` replace. */
export function listGeneratedFiles(): string[] {
  return [
    ...difference(listFilesRecursively(PATHS.pki), PKI_FILES)
      .map((name) => join(PATHS.pki, name))
      .filter((path) => isKubernetesEntry(dirname(path), basename(path))),
    ...KUBECONFIGS.map((name) => join(PATHS.kubernetes, name)),
    ...COMPONENTS.flatMap((component) => [getGeneratedPath(component), getManifestPath(component)]),
  ];
}

/**
 * Runs kubeadm to reissue this host's certificates and generate its manifests, which `installManifests` then starts.
 */
export async function generateControlPlane(): Promise<void> {
  await Promise.all([issueCertificates(), issueHealthCertificate(), generateManifests()]);
  await restoreSelinuxLabels([PATHS.kubernetes]);
  clearPendingRestarts(CONTROL_PLANE);
}

function issueCertificates(): Promise<void> {
  const getPkiDirectory = (directory: string): string => join(directory, "pki");
  return withKubeadm(
    (directory) => ({ certificatesDir: getPkiDirectory(directory) }),
    async (kubeadm, directory) => {
      writePki(getPkiDirectory(directory), readPki());
      await kubeadm("init", "phase", "certs", "all");
      await kubeadm("init", "phase", "kubeconfig", "all", "--kubeconfig-dir", directory);
      for (const name of listFilesRecursively(getPkiDirectory(directory)).filter((name) => !PKI_FILES.includes(name))) {
        writeText(join(PATHS.pki, name), readFileSync(join(getPkiDirectory(directory), name), "utf8"), 0o600);
      }
      for (const name of KUBECONFIGS)
        writeText(join(PATHS.kubernetes, name), readFileSync(join(directory, name), "utf8"), 0o600);
    },
  );
}

/** etcd's bootstrap flags differ between hosts, and so must stay out of the configuration that kubeadm stores. */
function buildEtcdBootstrapSettings(): Settings {
  const { etcd } = requireRecord();
  const values = {
    "initial-cluster": etcd?.members,
    "initial-cluster-state": etcd?.state ?? "existing",
    "initial-cluster-token": etcd?.token,
  };
  const extraArgs = Object.entries(values).flatMap(([name, value]) => (value ? [{ name, value }] : []));
  return { etcd: { local: { extraArgs } } };
}

/** The running pod's manifest if only its UID differs, so that etcd does not restart unnecessarily. */
function formatEtcdManifest(pod: V1Pod): string {
  const [container] = pod.spec?.containers ?? [];
  if (container?.command && (hasEtcdData() || requireRecord().etcdIdentity))
    container.command = sealCommand(container.command);
  const running = readText(getManifestPath("etcd")) ?? "";
  const runningPod = parse(running, { version: "1.1", logLevel: "silent" });
  delete runningPod?.metadata?.uid;
  return isDeepStrictEqual(runningPod, pod) ? running : toYaml(pod);
}

function readIssuers(): string[] | undefined {
  const manifest = readText(getManifestPath("kube-apiserver"));
  return manifest?.match(new RegExp(`(?<=--${ISSUER_FLAG}=)[^\\s"']+`, "g")) ?? undefined;
}

/** The first issuer signs new tokens, and kubeadm before 1.35 sorts a repeated flag by its value. */
function restoreIssuerOrder(container: V1Container): void {
  const args: Record<string, string>[] = Object(readKubeadmConfig()[1]?.apiServer).extraArgs ?? [];
  const ordered = args.flatMap(({ name, value }) => (name === ISSUER_FLAG ? `--${ISSUER_FLAG}=${value}` : []));
  container.command = container.command?.map(
    (word) => (word.startsWith(`--${ISSUER_FLAG}=`) && ordered.shift()) || word,
  );
}

function generateManifests(): Promise<void> {
  return withKubeadm(buildEtcdBootstrapSettings, async (kubeadm, directory) => {
    await kubeadm("init", "phase", "etcd", "local", "--dry-run");
    await kubeadm("init", "phase", "control-plane", "all", "--dry-run");
    const issued = new Date().toISOString();
    for (const component of COMPONENTS) {
      const name = listFilesRecursively(directory).find((name) => basename(name) === `${component}.yaml`);
      if (!name) throw new HawserError(`kubeadm wrote no manifest for ${component}`);
      const pod = parse(readFileSync(join(directory, name), "utf8"), { version: "1.1" });
      // Only etcd reloads all new certificates at run time. The other components need a new pod.
      if (component !== "etcd") pod.metadata.annotations = { ...pod.metadata.annotations, "hawser.io/issued": issued };
      if (component === "kube-apiserver") restoreIssuerOrder(pod.spec.containers[0]);
      if (CONTROLLERS.includes(component)) useHealthCertificate(pod.spec);
      writeText(getGeneratedPath(component), component === "etcd" ? formatEtcdManifest(pod) : toYaml(pod), 0o600);
    }
  });
}

export interface KubeconfigSettings {
  mode: number;
  /** Where nodes reach the API. */
  server: string;
  /** Where a host that has not joined reaches it. `kubeadm token create --print-join-command` prints admin.conf's. */
  joinServer: string;
}

export function publishKubeconfig({ mode, server, joinServer }: KubeconfigSettings): void {
  const admin = readFileSync(ADMIN_KUBECONFIG, "utf8");
  writeText(ADMIN_KUBECONFIG, withServer(admin, joinServer), 0o600);
  writeText(PATHS.kubeconfig, withServer(admin, server), mode);
}

function isPublished(published: string | undefined): boolean {
  const admin = readText(ADMIN_KUBECONFIG);
  if (!published || !admin || admin.includes(`//127.0.0.1:${PORTS.balancer}`)) return false;
  return withServer(published, "") === withServer(admin, "");
}
