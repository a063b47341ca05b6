/** Whether this node can serve an address. */
import { setTimeout as sleep } from "node:timers/promises";
import { hasStatus, type Kube } from "../../../kube/client.ts";
import { createHttpsTransport, type Endpoint } from "../../../kube/https.ts";
import { getErrorMessage } from "../../../util/errors.ts";
import type { Informer } from "../context.ts";
import { hasSeenServiceRules } from "../service-rules.ts";

const PROBE_INTERVAL_MS = 1000;
const PROBE_TIMEOUT_MS = 3000;
/** Longer than an etcd election, during which every API server is unready. */
const API_FAILURE_THRESHOLD_MS = 8000;
const TOKEN_PROBE_INTERVAL_MS = 10_000;
const TOKEN_REJECTION_THRESHOLD = 6;

/** `current` is the reason why the node is not ready, and undefined while it is ready. */
export type Readiness = Informer<string>;

function startProbing(
  initialReason: string | undefined,
  intervalMs: number,
  probe: (previousReason: string | undefined) => Promise<string | undefined>,
): Readiness {
  const listeners: (() => void)[] = [];
  let current = initialReason;
  void (async () => {
    for (;;) {
      const previous = current;
      current = await probe(previous);
      if (current !== previous) for (const listener of listeners) listener();
      await sleep(intervalMs);
    }
  })();
  return {
    get current() {
      return current;
    },
    onChange: (listener) => void listeners.push(listener),
  };
}

/** Probes the local API server with the agent's token, so a control plane that was removed is never ready. */
export function watchApiReadiness(endpoint: Endpoint, initialReason: string | undefined): Readiness {
  let lastSuccessTime = performance.now();
  return startProbing(initialReason, PROBE_INTERVAL_MS, async (previousReason) => {
    try {
      const request = createHttpsTransport(endpoint, AbortSignal.timeout(PROBE_TIMEOUT_MS));
      const { status } = await request({ method: "GET", path: "/readyz" });
      if (status !== 200) throw new Error(`/readyz returned HTTP ${status}`);
      lastSuccessTime = performance.now();
      return undefined;
    } catch (error) {
      const isStopped = (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
      const isTolerated =
        !previousReason && !isStopped && performance.now() - lastSuccessTime < API_FAILURE_THRESHOLD_MS;
      return isTolerated ? undefined : `its API server is not ready: ${getErrorMessage(error)}`;
    }
  });
}

/** kube-proxy's rules outlive its pod, so only a reboot or a flush makes the node unready. */
export function watchProxyReadiness(wasReady: boolean): Readiness {
  const reason = "kube-proxy has not written its rules";
  return startProbing(wasReady ? undefined : reason, PROBE_INTERVAL_MS, async () =>
    (await hasSeenServiceRules()) ? undefined : reason,
  );
}

/** A node that was removed while it was unreachable gets no more advertisements, and would hold every address. */
export function watchMembership(kube: Kube, node: string): Readiness {
  let rejectionCount = 0;
  return startProbing(undefined, TOKEN_PROBE_INTERVAL_MS, async () => {
    rejectionCount = await kube.get(`/api/v1/nodes/${node}`).then(
      () => 0,
      (error) => rejectionCount + Number(hasStatus(error, 401)),
    );
    return rejectionCount < TOKEN_REJECTION_THRESHOLD ? undefined : "the API rejects its agent's token";
  });
}
