/** Distinguishes the files that kubeadm and the kubelet create in their directories from an operator's files. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { PATHS } from "../protocol/paths.ts";
import { COMPONENTS } from "../protocol/rpc.ts";
import { listDirectory } from "./files.ts";

/** By directory, the names of the entries that Kubernetes owns. A leading dot marks a file that is being written. */
const KUBERNETES_ENTRIES: Record<string, RegExp> = {
  [PATHS.kubelet]:
    /^(pods|plugins(_registry)?|pki|device-plugins|pod-resources|pods-api|checkpoints|image_manager|\w+_state|(instance-)?config\.yaml|kubeadm-flags\.env|\.\d+|\..+\.draft)$/,
  [PATHS.kubernetes]:
    /^(manifests|pki|self-signed|tmp|((super-)?admin|controller-manager|scheduler|(bootstrap-)?kubelet)\.conf|\..+\.draft)$/,
  [PATHS.manifests]: new RegExp(`^((${COMPONENTS.join("|")})\\.yaml|\\.kubelet-keep|\\..+\\.draft)$`),
  [PATHS.pki]:
    /^(etcd|encryption\.yaml|sa\.(key|pub)|(ca|front-proxy-(ca|client)|apiserver(-etcd-client|-kubelet-client)?)\.(crt|key)|\..+\.draft)$/,
  [`${PATHS.pki}/etcd`]: /^((ca|server|peer|healthcheck-client)\.(crt|key)|\..+\.draft)$/,
};

export function isKubernetesEntry(directory: string, name: string): boolean {
  return KUBERNETES_ENTRIES[directory]?.test(name) ?? false;
}

/** The other entries of those directories, with links among the directories resolved. */
export function listUnmanagedEntries(): string[] {
  return Object.keys(KUBERNETES_ENTRIES)
    .filter((directory) => existsSync(directory))
    .flatMap((directory) =>
      listDirectory(directory)
        .filter((name) => !isKubernetesEntry(directory, name))
        .map((name) => join(realpathSync(directory), name)),
    );
}
