/**
 * The controller manager and the scheduler serve health and metrics with a certificate that nobody trusts. Given none,
 * each generates two RSA keys at every start, which takes longer than the rest of its startup.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1PodSpec } from "@kubernetes/client-node";
import { PATHS } from "../../../protocol/paths.ts";
import { CONTROLLERS } from "../../../protocol/rpc.ts";
import { writeText } from "../../files.ts";
import { withKubeadm } from "./kubeadm.ts";

const DIRECTORY = `${PATHS.kubernetes}/self-signed`;

/** A new CA is the one self-signed certificate that kubeadm generates. This one signs nothing. */
export function issueHealthCertificate(): Promise<void> {
  return withKubeadm(
    (directory) => ({ certificatesDir: directory }),
    async (kubeadm, directory) => {
      await kubeadm("init", "phase", "certs", "ca");
      for (const extension of ["crt", "key"]) {
        const text = readFileSync(join(directory, `ca.${extension}`), "utf8");
        for (const component of CONTROLLERS) writeText(`${DIRECTORY}/${component}.${extension}`, text, 0o600);
      }
    },
  );
}

export function useHealthCertificate(pod: V1PodSpec): void {
  const name = "self-signed";
  const [container] = pod.containers;
  // First, so that a user's own flag wins.
  container?.command?.splice(1, 0, `--cert-dir=${DIRECTORY}`);
  container?.volumeMounts?.push({ name, mountPath: DIRECTORY });
  pod.volumes?.push({ name, hostPath: { path: DIRECTORY, type: "DirectoryOrCreate" } });
}
