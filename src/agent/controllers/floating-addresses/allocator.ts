/** Writes the addresses into Services' statuses. It runs on every control plane, and a Lease admits one at a time. */
import type { V1ConfigMap, V1Lease, V1Service } from "@kubernetes/client-node";
import { parsePool } from "../../../blueprint/components/floating-addresses/objects.ts";
import type { Kube } from "../../../kube/client.ts";
import { FLOATING } from "../../../protocol/floating-addresses.ts";
import type { ControllerContext } from "../context.ts";
import { buildStatusPatch, planStatusUpdates, type StatusUpdate } from "./allocation.ts";
import { POOL_PATH, SERVICES_PATH, toServiceInfo } from "./services.ts";

const LEASE_PATH = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${FLOATING.name}`;
/** The holder starts no write after half of this. */
const LEASE_DURATION_MS = 15_000;
const RETRY_MS = 1000;

export function startAddressAllocator(_: true, { node, kube, watch, reconcile }: ControllerContext): void {
  const services = watch(SERVICES_PATH, toServiceInfo);
  const pools = watch(POOL_PATH, parsePool);
  const acquireLease = createLeaseAcquirer(kube, node);
  const requeue = reconcile("address allocator", [services, pools], async () => {
    const [pool] = pools.current?.values() ?? [];
    if (!pool || planStatusUpdates(pool, [...(services.current?.values() ?? [])]).length === 0) return;
    const deadline = performance.now() + LEASE_DURATION_MS / 2;
    if (!(await acquireLease())) return void setTimeout(requeue, RETRY_MS);
    try {
      await allocateAddresses(kube, deadline);
    } finally {
      await releaseLease(kube, node);
    }
  });
}

/** The Lease is held only during a write. It has expired once it stays unchanged, so no two clocks are compared. */
function createLeaseAcquirer(kube: Kube, node: string): () => Promise<boolean> {
  let observed = { resourceVersion: "", time: 0 };
  return async () => {
    const { metadata, spec } = await kube.request<V1Lease>({ method: "GET", path: LEASE_PATH });
    const resourceVersion = metadata?.resourceVersion ?? "";
    if (resourceVersion !== observed.resourceVersion) observed = { resourceVersion, time: performance.now() };
    const isFree = (spec?.holderIdentity ?? node) === node || performance.now() - observed.time > LEASE_DURATION_MS;
    const update = { holderIdentity: node, leaseTransitions: ((spec?.leaseTransitions ?? 0) + 1) % 2 ** 31 };
    return isFree && kube.patchUnlessChanged(LEASE_PATH, resourceVersion, { spec: update });
  };
}

async function releaseLease(kube: Kube, node: string): Promise<void> {
  const lease = await kube.get<V1Lease>(LEASE_PATH);
  if (lease?.spec?.holderIdentity !== node) return;
  await kube.patchUnlessChanged(LEASE_PATH, lease.metadata?.resourceVersion, { spec: { holderIdentity: null } });
}

/** Reads from the API, since the informers may lack the previous holder's writes. */
async function allocateAddresses(kube: Kube, deadline: number): Promise<void> {
  const [[configMap], services] = await Promise.all([
    kube.list<V1ConfigMap>(POOL_PATH),
    kube.list<V1Service>(SERVICES_PATH),
  ]);
  if (!configMap) return;
  const byKey = new Map(services.map((service) => [toServiceInfo(service).key, service]));
  const errors: unknown[] = [];
  for (const update of planStatusUpdates(parsePool(configMap), services.map(toServiceInfo))) {
    if (performance.now() > deadline) break;
    // A webhook that rejects one Service must not block the others.
    await writeStatus(kube, byKey.get(update.key) ?? {}, update).catch((error) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];
}

/** Returns false, and changes nothing, if the Service has changed since it was read. */
export function writeStatus(
  kube: Kube,
  { metadata, status }: V1Service,
  update: Omit<StatusUpdate, "key">,
): Promise<boolean> {
  const path = `/api/v1/namespaces/${metadata?.namespace}/services/${metadata?.name}/status`;
  return kube.patchUnlessChanged(path, metadata?.resourceVersion, buildStatusPatch(update, status?.conditions));
}
