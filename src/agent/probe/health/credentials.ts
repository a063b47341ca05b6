import { X509Certificate } from "node:crypto";
import { join, relative } from "node:path";
import { PATHS } from "../../../protocol/paths.ts";
import { ISSUED_BY_KUBEADM } from "../../../state/pki.ts";
import { listDirectory, readText } from "../../files.ts";
import { parseCredentials } from "../../kubeconfig.ts";
import { readTokenClaims } from "../../token.ts";

/** A certificate or a token. Times are in milliseconds since the Unix epoch. */
export interface Credential {
  kind: "authority" | "control-plane" | "kubelet-client" | "kubelet-serving" | "agent-token";
  path: string;
  issued: number;
  expires: number;
}

const KUBECONFIGS = ["admin.conf", "controller-manager.conf", "scheduler.conf"];

export function listCredentials(): Credential[] {
  const certificatePaths = [PATHS.pki, `${PATHS.pki}/etcd`]
    .flatMap((directory) => listDirectory(directory).map((name) => join(directory, name)))
    .filter((path) => path.endsWith("ca.crt") || ISSUED_BY_KUBEADM.test(relative(PATHS.pki, path)));
  const token = readTokenClaims();
  return [
    ...certificatePaths.flatMap((path) => readCertificate("control-plane", path)),
    ...KUBECONFIGS.flatMap((name) =>
      readCertificate("control-plane", join(PATHS.kubernetes, name), (text) => parseCredentials(text).cert),
    ),
    ...readCertificate("kubelet-client", PATHS.kubeletCredential),
    ...readCertificate("kubelet-serving", `${PATHS.kubelet}/pki/kubelet-server-current.pem`),
    ...(token
      ? [{ kind: "agent-token" as const, path: PATHS.token, issued: token.issued, expires: token.expires }]
      : []),
  ];
}

/** A missing or damaged file has no expiry. The process that reads it is reported instead. */
function readCertificate(
  kind: Credential["kind"],
  path: string,
  extractPem: (text: string) => string = (text) => text,
): Credential[] {
  try {
    const { ca, validFrom, validTo } = new X509Certificate(extractPem(readText(path) ?? ""));
    return [{ kind: ca ? "authority" : kind, path, issued: Date.parse(validFrom), expires: Date.parse(validTo) }];
  } catch {
    return [];
  }
}
