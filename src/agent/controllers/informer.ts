import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { hasStatus, Kube, KubeError, withQuery } from "../../kube/client.ts";
import { createHttpsTransport, type Endpoint, openResponse } from "../../kube/https.ts";
import type { Informer } from "./context.ts";
import { createFailureLogger } from "./reconcile.ts";

interface Item {
  metadata: { name: string; namespace?: string; resourceVersion: string };
}

type WatchEvent<Raw> =
  | { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: Raw & Item }
  | { type: "ERROR"; object: { code: number; message: string } };

/** The API server sends a bookmark every minute, so a connection that is idle for longer is broken. */
const IDLE_TIMEOUT_MS = 90_000;
const RETRY_MS = { initial: 100, max: 2000, overloaded: 20_000 };

const getKey = ({ metadata }: Item): string => `${metadata.namespace ?? ""}/${metadata.name}`;

/** Caches a collection: lists once, then watches, and lists again whenever a watch cannot be resumed. */
export function startInformer<Raw, Transformed>(
  endpoint: Endpoint,
  path: string,
  transform: (item: Raw) => Transformed,
): Informer<ReadonlyMap<string, Transformed>> {
  const kube = new Kube(createHttpsTransport(endpoint));
  const logFailure = createFailureLogger(`watching ${path}`);
  const listeners: (() => void)[] = [];
  let current: Map<string, Transformed> | undefined;
  let resourceVersion = "";

  const notifyListeners = (): void => {
    for (const listener of listeners) listener();
  };

  async function listItems(): Promise<void> {
    const listing = await kube.listing(path, (item: Raw & Item) => [getKey(item), transform(item)] as const);
    current = new Map(listing.items);
    resourceVersion = listing.resourceVersion;
    notifyListeners();
  }

  function handleEvent(event: WatchEvent<Raw>): void {
    if (event.type === "ERROR") throw new KubeError(event.object.message, event.object.code);
    resourceVersion = event.object.metadata.resourceVersion;
    if (event.type === "BOOKMARK") return;
    const key = getKey(event.object);
    if (event.type === "DELETED") current?.delete(key);
    else {
      const transformed = transform(event.object);
      if (current?.has(key) && isDeepStrictEqual(current.get(key), transformed)) return;
      current?.set(key, transformed);
    }
    notifyListeners();
  }

  async function watchEvents(): Promise<void> {
    const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion, timeoutSeconds: "600" };
    const response = await openResponse(
      endpoint,
      { method: "GET", path: withQuery(path, query) },
      { idleTimeoutMs: IDLE_TIMEOUT_MS },
    );
    try {
      if (response.statusCode !== 200)
        throw new KubeError(`the API server returned HTTP ${response.statusCode}`, response.statusCode ?? 0);
      logFailure();
      for await (const line of createInterface({ input: response })) handleEvent(JSON.parse(line));
    } finally {
      response.destroy();
    }
  }

  void (async () => {
    for (let delayMs = RETRY_MS.initial; ; delayMs = Math.min(RETRY_MS.max, delayMs * 1.3)) {
      try {
        if (!resourceVersion) await listItems();
        await watchEvents();
        delayMs = RETRY_MS.initial;
      } catch (error) {
        logFailure(error);
        // The version is too old (410) or too new (504). A restore makes every earlier version too old.
        if (hasStatus(error, 410, 504)) resourceVersion = "";
        if (hasStatus(error, 410)) delayMs = RETRY_MS.initial;
        if (hasStatus(error, 429)) await sleep(RETRY_MS.overloaded * Math.random());
      }
      await sleep(delayMs * (1 + Math.random() / 4));
    }
  })();

  return {
    get current() {
      return current;
    },
    onChange: (listener) => void listeners.push(listener),
  };
}
