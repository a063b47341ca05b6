import { getObjectKey } from "../blueprint/objects.ts";
import type { Facts, LiveQuery } from "../blueprint/types.ts";
import type { Kube } from "../kube/client.ts";
import type { KubeObject } from "../util/kube-object.ts";
import type { ObservedState } from "./observe.ts";

/** A recorded object has been read already, and costs no request. */
export async function readLiveObjects(
  kube: Kube,
  queries: LiveQuery[],
  { cluster, applied }: ObservedState,
): Promise<Facts["liveObjects"]> {
  if (!cluster) return applied?.established ? "unknown" : [];
  const runQuery = async (query: LiveQuery): Promise<KubeObject[]> => {
    if ("collectionPath" in query) {
      const { apiVersion, kind, collectionPath } = query;
      return (await kube.list<KubeObject>(collectionPath)).map((item) => ({ ...item, apiVersion, kind }));
    }
    const key = getObjectKey(query);
    const object = key in cluster.unreadable ? undefined : (cluster.objects[key] ?? (await kube.read(query)));
    return object ? [object] : [];
  };
  return (await Promise.all(queries.map(runQuery))).flat();
}
