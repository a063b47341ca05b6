/** Prevents the garbage collector from deleting data along with a pruned object. */
import type { V1ObjectMeta, V1OwnerReference } from "@kubernetes/client-node";
import { memoize, uniq } from "es-toolkit";
import { getObjectKey } from "../../blueprint/objects.ts";
import type { KubeObject, ObjectRef } from "../../util/kube-object.ts";
import type { Run } from "../run.ts";

/** An operator's generated password is a Secret that its custom resource owns. */
const DATA_RESOURCES = { PersistentVolumeClaim: "persistentvolumeclaims", Secret: "secrets" };

const toOwnerRef = ({ apiVersion, kind, name }: V1OwnerReference, namespace?: string): ObjectRef => ({
  apiVersion,
  kind,
  metadata: { name, namespace },
});

/** Removes the owner references by which claims and Secrets depend on one of `pruned`, at any depth. */
export async function detachOwnedData(run: Run, pruned: KubeObject[]): Promise<void> {
  const { kube } = run;
  const prunedUids = new Set(pruned.map(({ metadata }) => (metadata as V1ObjectMeta).uid));
  const readOwner = memoize((ref: ObjectRef) => kube.read(ref), { getCacheKey: getObjectKey });
  async function willBeDeleted(owner: V1OwnerReference, namespace?: string, visited: string[] = []): Promise<boolean> {
    // A pod's claim is an ephemeral volume.
    if (owner.kind === "Pod" || visited.includes(owner.uid)) return false;
    if (prunedUids.has(owner.uid)) return true;
    const { ownerReferences = [] }: V1ObjectMeta = (await readOwner(toOwnerRef(owner, namespace)))?.metadata ?? {};
    const results = ownerReferences.map((parent) => willBeDeleted(parent, namespace, [...visited, owner.uid]));
    return (await Promise.all(results)).includes(true);
  }

  for (const [kind, { name = "", namespace, ownerReferences = [] }] of await listOwnedData(run, pruned)) {
    const isDeleted = await Promise.all(ownerReferences.map((owner) => willBeDeleted(owner, namespace)));
    if (!isDeleted.includes(true)) continue;
    // Its controller would otherwise add the reference again.
    const retention = { spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: "Retain" } } };
    for (const owner of ownerReferences.filter(({ kind }, index) => isDeleted[index] && kind === "StatefulSet"))
      await kube.patchObject(toOwnerRef(owner, namespace), retention);
    const ref = { apiVersion: "v1", kind, metadata: { name, namespace } };
    await kube.patchObject(ref, {
      metadata: { ownerReferences: ownerReferences.filter((_, index) => !isDeleted[index]) },
    });
    run.note(`${getObjectKey(ref)} was owned by a deleted object, and is retained because it may hold data.`);
  }
}

/** A cluster-scoped owner may have dependents in any namespace. */
async function listOwnedData({ kube }: Run, owners: KubeObject[]): Promise<[kind: string, metadata: V1ObjectMeta][]> {
  const scopes = uniq(owners.map(({ metadata }) => (metadata.namespace ? `/namespaces/${metadata.namespace}` : "")));
  const listings = (scopes.includes("") ? [""] : scopes).flatMap((scope) =>
    Object.entries(DATA_RESOURCES).map(([kind, resource]) =>
      kube.listing(`/api/v1${scope}/${resource}`, ({ metadata }: KubeObject): [string, V1ObjectMeta] => [
        kind,
        metadata,
      ]),
    ),
  );
  return (await Promise.all(listings)).flatMap(({ items }) => items.filter(([, metadata]) => metadata.ownerReferences));
}
