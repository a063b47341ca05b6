import { randomBytes, X509Certificate } from "node:crypto";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { NodeInfo } from "../../../protocol/agent-config.ts";
import { PATHS, UNITS } from "../../../protocol/paths.ts";
import type { Applied } from "../../../state/applied.ts";
import type { HostRecord } from "../../../state/host-record.ts";
import type { ClusterPki } from "../../../state/pki.ts";
import { toYaml } from "../../../util/formats.ts";
import { replaceAtomically, writeText } from "../../files.ts";
import { parseCredentials } from "../../kubeconfig.ts";
import { updateRecord, writeState } from "../../record.ts";
import { scheduleRestarts } from "./apply.ts";
import { getEmptyOverrides, withKubeadm } from "./kubeadm.ts";

const ENCRYPTION = basename(PATHS.encryption);
const KUBEADM_PKI_FILES = [
  "ca.crt",
  "ca.key",
  "sa.key",
  "sa.pub",
  "front-proxy-ca.crt",
  "front-proxy-ca.key",
  "etcd/ca.crt",
  "etcd/ca.key",
];
export const PKI_FILES = [...KUBEADM_PKI_FILES, ENCRYPTION];

function parseCertificate(pem: string | undefined): X509Certificate | undefined {
  try {
    return pem ? new X509Certificate(pem) : undefined;
  } catch {
    return undefined;
  }
}

export function getCaFingerprint(pem: string | undefined): string | undefined {
  return parseCertificate(pem)?.fingerprint256;
}

export function getCertificateExpiry(pem: string | undefined): number | undefined {
  const certificate = parseCertificate(pem);
  return certificate && Date.parse(certificate.validTo);
}

function readPkiFiles(directory: string, names: string[]): ClusterPki {
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name), "utf8")]));
}

export function hasPki(): boolean {
  return PKI_FILES.every((name) => existsSync(join(PATHS.pki, name)));
}

export function readPki(): ClusterPki {
  return readPkiFiles(PATHS.pki, PKI_FILES);
}

/** Generates a new cluster's secrets, and stores none of them. */
export function createPki(): Promise<ClusterPki> {
  const secretbox = { keys: [{ name: "key-1", secret: randomBytes(32).toString("base64") }] };
  const encryption = {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers: [{ secretbox }, { identity: {} }] }],
  };
  return withKubeadm(
    (directory) => ({ certificatesDir: directory }),
    async (kubeadm, directory) => {
      await kubeadm("init", "phase", "certs", "all");
      return { ...readPkiFiles(directory, KUBEADM_PKI_FILES), [ENCRYPTION]: toYaml(encryption) };
    },
  );
}

export function writePki(directory: string, files: ClusterPki, options?: { durable: boolean }): void {
  for (const [name, content] of Object.entries(files)) {
    // The balancer reads the CA's certificate, and does not run as root.
    writeText(join(directory, name), content, name === "ca.crt" ? 0o644 : 0o600, options);
  }
}

export interface Enrollment extends Pick<HostRecord, "cluster" | "node" | "etcd"> {
  /** The whole cluster PKI for a control plane; only the CA certificate for a worker. */
  pki: ClusterPki;
  /** The agent's initial node list, until it can query the API. */
  members?: NodeInfo[];
}

/** Enrolls this host in a cluster. The record is written first, so that no secret is stored on a host without one. */
export function enroll({ pki, members, ...identity }: Enrollment): void {
  updateRecord((record) => Object.assign(record, identity));
  writePki(PATHS.pki, pki, { durable: true });
  if (members) writeState(PATHS.firstMembers, members);
}

export function recordApplied(applied: Applied): void {
  writeState(PATHS.applied, applied);
}

/** On a control plane: a kubelet's first certificate and key. The kubelet replaces both by itself. */
export async function issueCredential({ node }: { node: string }): Promise<string> {
  const kubeconfig = await withKubeadm(getEmptyOverrides, (kubeadm) =>
    kubeadm("kubeconfig", "user", "--client-name", `system:node:${node}`, "--org", "system:nodes"),
  );
  const { cert, key } = parseCredentials(kubeconfig);
  return cert + key;
}

export function installCredential({ pem }: { pem: string }): void {
  scheduleRestarts([UNITS.kubelet]);
  // The kubelet renews only a credential that it reads through a symlink.
  const target = join(dirname(PATHS.kubeletCredential), "kubelet-client-first.pem");
  writeText(target, pem, 0o600);
  replaceAtomically(PATHS.kubeletCredential, undefined, (temporaryPath) => symlinkSync(target, temporaryPath));
}

export function installToken({ token }: { token: string }): void {
  writeText(PATHS.token, token, 0o600);
}
