/** Tells keepalived which addresses exist and which of them this node can serve. Failover itself needs no agent and no API. */
import { existsSync, mkdirSync, renameSync, watch as watchPath } from "node:fs";
import { basename } from "node:path";
import { parsePool } from "../../../blueprint/components/floating-addresses/objects.ts";
import { withQuery } from "../../../kube/client.ts";
import {
  FLOATING,
  type FloatingAddress,
  type FloatingAddressesConfig,
  type FloatingState,
} from "../../../protocol/floating-addresses.ts";
import { PORTS } from "../../../spec/ports.ts";
import { joinHostPort } from "../../../util/address.ts";
import { readFloatingState } from "../../floating-addresses.ts";
import type { ControllerContext, Informer } from "../context.ts";
import { DRIFT_CHECK_INTERVAL_MS } from "../reconcile.ts";
import { buildApiAddress, buildServiceState, type ClusterView, toCandidate, toSliceInfo } from "./desired-state.ts";
import { createHostStateWriter } from "./host-state.ts";
import { watchApiReadiness, watchMembership, watchProxyReadiness } from "./readiness.ts";
import { POOL_PATH, SERVICES_PATH, toServiceInfo } from "./services.ts";

type PartialState = Omit<FloatingState, "interface">;

/** One kind of address. It starts from the saved state, since the agent may restart while the API is unavailable. */
interface Source {
  informers: Informer<unknown>[];
  getState(): PartialState;
}

export function startFloatingAddresses(config: FloatingAddressesConfig, context: ControllerContext): void {
  const writeHostState = createHostStateWriter(config);
  let previous = readFloatingState();
  const sources = [
    ...(config.virtualIp ? [createApiSource(config, config.virtualIp, previous, context)] : []),
    ...(config.services ? [createServiceSource(config.services, previous, context)] : []),
  ];
  let lastSync = { text: "", time: 0 };

  const requeue = context.reconcile(
    "floating addresses",
    sources.flatMap(({ informers }) => informers),
    async () => {
      const isReleaseRequested = existsSync(FLOATING.releaseRequest);
      const isReleased = isReleaseRequested || existsSync(FLOATING.releaseMarker);
      const parts = sources.map((source) => source.getState());
      const state: FloatingState = {
        interface: config.interface,
        addresses: parts.flatMap(({ addresses }) => addresses),
        pending: parts.flatMap(({ pending }) => pending),
        isSynced: parts.every(({ isSynced }) => isSynced),
      };
      // Any EndpointSlice in the cluster triggers a sync, and few of them change the state.
      const text = JSON.stringify([state, isReleased]);
      if (
        !isReleaseRequested &&
        text === lastSync.text &&
        performance.now() - lastSync.time < DRIFT_CHECK_INTERVAL_MS / 2
      )
        return;
      const isNewlyDemoted = ({ address, isLastResort }: FloatingAddress): boolean =>
        Boolean(isLastResort) && !previous?.addresses.find((entry) => entry.address === address)?.isLastResort;
      const moving = state.addresses.filter((entry) => isReleaseRequested || (!isReleased && isNewlyDemoted(entry)));
      await writeHostState(state, { movingAddresses: moving.map(({ address }) => address), isReleased });
      [previous, lastSync] = [state, { text, time: performance.now() }];
      if (isReleaseRequested) renameSync(FLOATING.releaseRequest, FLOATING.releaseMarker);
    },
  );

  mkdirSync(FLOATING.directory, { recursive: true });
  const releaseFiles = [FLOATING.releaseRequest, FLOATING.releaseMarker].map((path) => basename(path));
  watchPath(FLOATING.directory, (_, name) => releaseFiles.includes(name ?? "") && requeue());
}

function createApiSource(
  { addresses: [ownAddress = ""] }: FloatingAddressesConfig,
  virtualIp: string,
  saved: FloatingState | undefined,
  { node, nodes, endpoint }: ControllerContext,
): Source {
  const entry = saved?.addresses.find(({ address }) => address === virtualIp);
  const readiness = watchApiReadiness(
    { ...endpoint, server: `https://${joinHostPort(ownAddress, PORTS.api)}` },
    entry ? entry.ineligibleReason : "its API server has not been probed yet",
  );
  return {
    informers: [nodes, readiness],
    getState: () => ({
      addresses: [buildApiAddress(node, virtualIp, nodes.current ?? [], readiness.current)],
      pending: [],
      isSynced: true,
    }),
  };
}

function createServiceSource(
  { labelSelector, proxy }: Required<FloatingAddressesConfig>["services"],
  saved: FloatingState | undefined,
  { node, kube, watch }: ControllerContext,
): Source {
  const pools = watch(POOL_PATH, parsePool);
  const services = watch(SERVICES_PATH, toServiceInfo);
  const slices = watch("/apis/discovery.k8s.io/v1/endpointslices", toSliceInfo);
  const candidates = watch(withQuery("/api/v1/nodes", { labelSelector }), toCandidate);
  const wasReady = saved?.addresses.some(({ service, ineligibleReason }) => service && !ineligibleReason) ?? false;
  const checks = [watchMembership(kube, node), ...(proxy === "plugin" ? [] : [watchProxyReadiness(wasReady)])];

  const readClusterView = (): ClusterView | undefined => {
    const [pool] = pools.current?.values() ?? [];
    if (!pool || !services.current || !slices.current || !candidates.current) return undefined;
    return {
      pool,
      services: [...services.current.values()],
      slices: [...slices.current.values()],
      candidates: [...candidates.current.values()],
    };
  };
  let latest = { addresses: saved?.addresses.filter(({ service }) => service) ?? [], pending: saved?.pending ?? [] };
  return {
    informers: [pools, services, slices, candidates, ...checks],
    getState() {
      const view = readClusterView();
      if (view) latest = buildServiceState(node, view);
      const notReadyReason = checks.find(({ current }) => current)?.current;
      return {
        addresses: latest.addresses.map((entry) => ({
          ...entry,
          ineligibleReason: notReadyReason ?? entry.ineligibleReason,
        })),
        pending: latest.pending,
        isSynced: Boolean(view),
      };
    },
  };
}
