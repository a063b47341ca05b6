/** The last good version of each built-in workload, kept in a Secret so that a resumed run can still roll back to it. */
import { gunzipSync, gzipSync } from "node:zlib";
import type { V1PodSpec } from "@kubernetes/client-node";
import { uniqBy } from "es-toolkit";
import { getObjectKey, SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import { getPreviousVersion, type ObjectChange } from "../../plan/diff/objects.ts";
import { computeSha256 } from "../../util/checksum.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import type { Run } from "../run.ts";

export const CHECKPOINT_PREFIX = "hawser-checkpoint-";

function buildSecret(workload: KubeObject): KubeObject {
  const name = CHECKPOINT_PREFIX + computeSha256(getObjectKey(workload)).slice(0, 12);
  return { apiVersion: "v1", kind: "Secret", metadata: { name, namespace: SYSTEM_NAMESPACE } };
}

/** Returns the objects that revert the changes to `workload` and to the ConfigMaps and Secrets that it mounts. */
export function listPreviousVersions(workload: KubeObject, changes: ObjectChange[]): KubeObject[] {
  const pod: Partial<V1PodSpec> = Object(workload.spec).template?.spec ?? {};
  const mountedNames = new Set(pod.volumes?.map(({ configMap, secret }) => configMap?.name ?? secret?.secretName));
  const isMounted = ({ kind, metadata }: KubeObject): boolean =>
    ["ConfigMap", "Secret"].includes(kind) &&
    metadata.namespace === workload.metadata.namespace &&
    mountedNames.has(metadata.name);
  return changes
    .filter(({ desired }) => isMounted(desired) || getObjectKey(desired) === getObjectKey(workload))
    .flatMap((change) => getPreviousVersion(change) ?? []);
}

/** Returns the objects in the order in which a rollback applies them: the workload last. */
export async function readWorkloadCheckpoint({ kube }: Run, workload: KubeObject): Promise<KubeObject[]> {
  const encoded: string | undefined = Object((await kube.read(buildSecret(workload)))?.data).objects;
  const objects: KubeObject[] = encoded ? JSON.parse(gunzipSync(Buffer.from(encoded, "base64")).toString()) : [];
  return objects.toSorted((a, b) => Number(a.kind === workload.kind) - Number(b.kind === workload.kind));
}

/** What an interrupted run has saved is retained, since the cluster may by now have the faulty version. */
export async function saveWorkloadCheckpoint(run: Run, workload: KubeObject, versions: KubeObject[]): Promise<void> {
  const objects = uniqBy([...(await readWorkloadCheckpoint(run, workload)), ...versions], getObjectKey);
  const data = { objects: gzipSync(JSON.stringify(objects)).toString("base64") };
  await run.kube.apply({ ...buildSecret(workload), data });
}

export function discardWorkloadCheckpoint({ kube }: Run, workload: KubeObject): Promise<void> {
  return kube.delete(buildSecret(workload));
}
