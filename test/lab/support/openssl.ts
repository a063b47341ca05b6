import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaSync } from "execa";

function withNewKey(args: string[]) {
  const cwd = mkdtempSync(join(tmpdir(), "hawser-openssl-"));
  try {
    const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key"];
    const { stdout } = execaSync("openssl", ["req", "-new", ...newKey, ...args], { cwd });
    return { pem: `${stdout}\n`, key: readFileSync(join(cwd, "key"), "utf8") };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export function createSelfSigned(host: string) {
  return withNewKey(["-x509", "-subj", `/CN=${host}`, "-addext", `subjectAltName=DNS:${host}`]);
}

/** The spec of a CertificateSigningRequest, as a kubelet writes it. `names` are as in "DNS:w-1,IP:192.0.2.1". */
export function createServingRequest(node: string, names: string, ...more: string[]) {
  const subject = `/O=system:nodes/CN=system:node:${node}`;
  const { pem } = withNewKey(["-subj", subject, "-addext", `subjectAltName=${names}`, ...more]);
  return {
    signerName: "kubernetes.io/kubelet-serving",
    usages: ["digital signature", "server auth"],
    request: Buffer.from(pem).toString("base64"),
  };
}
