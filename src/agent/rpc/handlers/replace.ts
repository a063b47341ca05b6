import { statSync } from "node:fs";
import { union } from "es-toolkit";
import { PATHS } from "../../../protocol/paths.ts";
import { COMPONENTS, CONTROLLERS, type ComponentName } from "../../../protocol/rpc.ts";
import { HawserError } from "../../../util/errors.ts";
import { readText } from "../../files.ts";
import { checkFileFlags, validateNewFlags } from "../../validation.ts";
import { startUnits } from "./apply.ts";
import { recordEtcdStart } from "./checkpoint.ts";
import {
  awaitComponents,
  getGeneratedPath,
  getManifestPath,
  installManifests,
  listChangedComponents,
  readPod,
  stopComponents,
} from "./static-pods.ts";

export interface Replacement {
  timeoutSeconds: number;
  /** Units with a pending restart are restarted while the components are stopped. */
  units: string[];
  /** A kubelet of another version replaces every static pod, all at once, unless they are stopped for it. */
  newKubelet: boolean;
}

/** Replaces the running components with the generated ones. */
export async function replaceComponents({
  timeoutSeconds,
  units,
  newKubelet: isNewKubelet,
}: Replacement): Promise<void> {
  checkEtcdQuota();
  for (const component of listChangedComponents()) {
    const running = readPod(getManifestPath(component))?.spec?.containers[0];
    const pod = readPod(getGeneratedPath(component))?.spec;
    if (!pod?.containers[0]) continue;
    checkFileFlags(running, pod);
    await validateNewFlags(running, pod.containers[0]);
  }
  await stopInOrder(isNewKubelet ? COMPONENTS : listChangedComponents());
  await startUnits({ units });
  for (const components of [["etcd"], ["kube-apiserver"], CONTROLLERS] as const) {
    await installManifests({ components });
    await awaitComponents({ components, timeoutSeconds });
    if (components[0] === "etcd") recordEtcdStart();
  }
}

/** One member over its quota stops writes on all, which no rollback of that member would undo. */
function checkEtcdQuota(): void {
  const [current, next] = [getManifestPath("etcd"), getGeneratedPath("etcd")].map((path) =>
    Number(/--quota-backend-bytes=(\d+)/.exec(readText(path) ?? "")?.[1] ?? 0),
  );
  const size = statSync(`${PATHS.etcd}/member/snap/db`, { throwIfNoEntry: false })?.size ?? 0;
  if (next && next !== current && next <= size)
    throw new HawserError(`etcd's quota-backend-bytes of ${next} is not above its database's ${size} bytes`);
}

/** Requests would stall in an API server whose etcd is down. If it stops first, its clients fail over to the others. */
async function stopInOrder(components: readonly ComponentName[]): Promise<void> {
  if (!components.includes("etcd")) return stopComponents({ components });
  await stopComponents({
    components: union(components, ["kube-apiserver"] as const).filter((name) => name !== "etcd"),
  });
  await stopComponents({ components: ["etcd"] });
}
