/** After an API outage, clients back off and process no new objects until the backoff ends. */
import type { V1Lease, V1LeaseSpec } from "@kubernetes/client-node";
import { SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import type { Kube } from "../../kube/client.ts";
import { getObjectName } from "../../kube/nodes.ts";

/** The controller manager loses this lease in an outage, so it dates the outage on the cluster's clock. */
const LEASE_PATH = `/apis/coordination.k8s.io/v1/namespaces/${SYSTEM_NAMESPACE}/leases/kube-controller-manager`;
const NODE_LEASES_PATH = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/** Up to a minute before a watch is resumed and, if that is refused as too old, another before a new list. */
const BACKOFF_MS = 120_000;

const toEpochMs = (time: Date | undefined): number => new Date(time ?? Number.NaN).getTime();

/** From two readings, some seconds apart: whether the lease is not being renewed, or has just changed holder. */
export function isRecovering(previous: V1LeaseSpec | undefined, current: V1LeaseSpec | undefined): boolean {
  if (!current) return false;
  if (toEpochMs(current.renewTime) === toEpochMs(previous?.renewTime)) return true;
  return (
    Boolean(current.leaseTransitions) && toEpochMs(current.renewTime) - toEpochMs(current.acquireTime) < BACKOFF_MS
  );
}

/** Returns a predicate for whether to keep waiting for controllers. It is false after `BACKOFF_MS`. */
export function watchRecovery(kube: Kube): () => Promise<boolean> {
  const readLease = async (): Promise<V1LeaseSpec | undefined> =>
    (await kube.get<V1Lease>(LEASE_PATH).catch(() => undefined))?.spec;
  const [first, deadline] = [readLease(), performance.now() + BACKOFF_MS];
  return async () => performance.now() < deadline && isRecovering(await first, await readLease());
}

/** Returns a function that lists the nodes whose kubelets have renewed their leases since this call. */
export function watchKubeletLeases(kube: Kube): () => Promise<Set<string>> {
  const readRenewalTimes = async (): Promise<Map<string, number>> => {
    const leases = await kube.list<V1Lease>(NODE_LEASES_PATH).catch(() => []);
    return new Map(leases.map((lease) => [getObjectName(lease), toEpochMs(lease.spec?.renewTime)]));
  };
  const firstReading = readRenewalTimes();
  return async () => {
    const [first, current] = await Promise.all([firstReading, readRenewalTimes()]);
    return new Set([...current].filter(([name, time]) => time > (first.get(name) ?? 0)).map(([name]) => name));
  };
}
