import { CHECK_LABEL } from "../../../blueprint/objects.ts";
import { PATHS } from "../../../protocol/paths.ts";
import type { Spec } from "../../../spec/index.ts";
import { getErrorMessage } from "../../../util/errors.ts";
import { waitFor } from "../../../util/wait.ts";
import { runCommand, signal } from "../../command.ts";
import { ADMIN_KUBECONFIG } from "./api.ts";

export interface DrainInput {
  node: string;
  settings: Spec["upgrade"]["drain"];
  server: string;
}

export async function drain({ node, settings, server }: DrainInput): Promise<void> {
  const args = [
    `--kubeconfig=${ADMIN_KUBECONFIG}`,
    `--server=${server}`,
    `--cache-dir=${PATHS.run}/kubectl`,
    "drain",
    "--ignore-daemonsets",
    `--pod-selector=!${CHECK_LABEL}`,
    `--timeout=${settings.timeoutSeconds}s`,
    `--grace-period=${settings.gracePeriodSeconds ?? -1}`,
    `--delete-emptydir-data=${settings.deleteEmptyDirData}`,
    `--force=${settings.evictUnmanaged}`,
    "--",
    node,
  ];
  // The balancer, or the API server behind it, may be restarting for the same change.
  const isFatal = (error: unknown): boolean =>
    !/connection|EOF|Unable to connect|etcdserver|shutting down/.test(getErrorMessage(error));
  await waitFor("the API", { timeoutSeconds: 60, signal, fatal: isFatal }, () =>
    runCommand(`${PATHS.bin}/kubectl`, args),
  );
}
