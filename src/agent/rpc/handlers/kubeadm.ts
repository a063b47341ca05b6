import { mkdtempDisposableSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import { PATHS } from "../../../protocol/paths.ts";
import { getErrorMessage, HawserError } from "../../../util/errors.ts";
import { toYaml } from "../../../util/formats.ts";
import { mergeSettings, type Settings } from "../../../util/merge.ts";
import { runCommand } from "../../command.ts";
import { listDirectory, writeText } from "../../files.ts";
import { withServer } from "../../kubeconfig.ts";
import { readAdminKubeconfig } from "./api.ts";

export type Kubeadm = (...args: string[]) => Promise<string>;

/** The InitConfiguration and the ClusterConfiguration. */
export function readKubeadmConfig(): Settings[] {
  return parseAllDocuments(readFileSync(PATHS.kubeadmConfig, "utf8")).map((document) => document.toJS());
}

/**
 * Runs kubeadm with this host's configuration and a temporary output directory. The result of `getOverrides` is merged
 * into the ClusterConfiguration for this call only.
 */
export async function withKubeadm<T>(
  getOverrides: (directory: string) => Settings,
  action: (kubeadm: Kubeadm, directory: string) => Promise<T>,
  extraDocuments: unknown[] = [],
): Promise<T> {
  using directory = mkdtempDisposableSync(`${PATHS.state}/kubeadm-`);
  const [init, cluster = {}] = readKubeadmConfig();
  const config = join(directory.path, "config");
  writeText(config, toYaml(init, mergeSettings(cluster, getOverrides(directory.path)), ...extraDocuments), 0o600);
  // kubeadm exits too soon to benefit from garbage collection.
  const env = { KUBEADM_INIT_DRYRUN_DIR: directory.path, GOGC: "400" };
  return await action(
    (...args) => runCommand(`${PATHS.bin}/kubeadm`, [...args, "--config", config], { env }),
    directory.path,
  );
}

export const getEmptyOverrides = (): Settings => ({});

export async function runKubeadmPreflight(): Promise<void> {
  await withKubeadm(getEmptyOverrides, (kubeadm) => kubeadm("init", "phase", "preflight")).catch((error) => {
    const hasEtcdFiles = listDirectory(PATHS.etcd).some((name) => !["restoring", "lost+found"].includes(name));
    // Hawser's own preflight looks for ports in use, and may be listening on them right now.
    const ignoredPrefixes = [
      "[ERROR Port-",
      ...(hasEtcdFiles ? [] : ["[ERROR DirAvailable--var-lib-etcd]"]),
      // A run gets this far on cgroup v1 only if the file sets failCgroupV1 to false.
      "[ERROR SystemVerification]: cgroups v1 support is deprecated",
    ];
    const findings = (getErrorMessage(error).match(/\[ERROR .*/g) ?? [getErrorMessage(error)]).filter(
      (finding) => !ignoredPrefixes.some((prefix) => finding.startsWith(prefix)),
    );
    if (findings.length === 0) return;
    throw new HawserError(`the host fails kubeadm's control plane preflight checks: ${findings.join("; ")}`, {
      fix: "Correct these errors, or name the check in overrides.kubeadm.ignorePreflightErrors.",
    });
  });
}

/** Uploads the objects that `kubeadm join` and `kubeadm upgrade` read. Joining nodes connect to `server`. */
export async function uploadKubeadmConfig({ server }: { server: string }): Promise<void> {
  const kubelet = parse(readFileSync(PATHS.sharedKubeletConfig, "utf8"));
  const action = async (kubeadm: Kubeadm, directory: string): Promise<void> => {
    const kubeconfig = join(directory, "kubeconfig");
    writeText(kubeconfig, withServer(readAdminKubeconfig(), server), 0o600);
    await Promise.all([
      kubeadm("init", "phase", "upload-config", "all", "--kubeconfig", kubeconfig),
      kubeadm("init", "phase", "bootstrap-token", "--skip-token-print", "--kubeconfig", kubeconfig),
    ]);
  };
  await withKubeadm(getEmptyOverrides, action, [kubelet]);
}
