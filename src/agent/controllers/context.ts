import type { Kube } from "../../kube/client.ts";
import type { Endpoint } from "../../kube/https.ts";
import type { NodeInfo } from "../../protocol/agent-config.ts";

/** A cached value. It is undefined until the first sync, and retains its last state while the API is unavailable. */
export interface Informer<T> {
  readonly current: T | undefined;
  onChange(listener: () => void): void;
}

export interface ControllerContext {
  node: string;
  /** Every node, from disk at first and then from the API. */
  nodes: Informer<NodeInfo[]>;
  kube: Kube;
  /** The server and credentials of `kube`. */
  endpoint: Endpoint;
  /** Authenticates as the kubelet, which may write only to its own Node. */
  kubeletClient: Kube;
  /**
   * Watches a collection. Caches only the result of `transform`, by "namespace/name", and notifies only when that
   * changes.
   */
  watch<Raw, Transformed>(
    path: string,
    transform: (item: Raw) => Transformed,
  ): Informer<ReadonlyMap<string, Transformed>>;
  /**
   * Runs `sync` now, when one of `informers` changes, periodically to correct drift, and after a failure; never
   * concurrently. Returns a function that requests one more run.
   */
  reconcile(name: string, informers: Informer<unknown>[], sync: () => Promise<void>): () => void;
}
