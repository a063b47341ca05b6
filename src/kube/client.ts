import { logDebug } from "../util/debug.ts";
import { HawserError } from "../util/errors.ts";
import type { KubeObject, ObjectRef } from "../util/kube-object.ts";

export interface KubeRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  body?: unknown;
  contentType?: string;
}

export interface KubeResponse {
  status: number;
  body: unknown;
}

/** Sends one request to an API server: directly, or through a control plane's agent. */
export type Transport = (request: KubeRequest) => Promise<KubeResponse>;

export class KubeError extends HawserError {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message, { code: "kubernetes-api" });
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof KubeError && statuses.includes(error.status);
}

interface Resource {
  name: string;
  kind: string;
  namespaced: boolean;
}

export interface Listing<T> {
  items: T[];
  resourceVersion: string;
}

const PAGE_SIZE = 500;

export class Kube {
  private readonly discovered = new Map<string, Promise<Resource[]>>();
  private readonly transport: Transport;

  constructor(transport: Transport) {
    this.transport = transport;
  }

  async request<T>(request: KubeRequest): Promise<T> {
    const { status, body } = await this.transport(request);
    logDebug(`API: ${request.method} ${request.path}: ${status}`);
    if (status < 300) return body as T;
    const reason = (body as { message?: string } | undefined)?.message ?? String(body).trim();
    throw new KubeError(`${request.method} ${request.path.split("?")[0]}: ${status} ${reason}`, status);
  }

  /** Returns undefined on 404. */
  get<T>(path: string): Promise<T | undefined> {
    return ignoreNotFound(this.request<T>({ method: "GET", path }));
  }

  async list<T>(path: string): Promise<T[]> {
    return (await this.listing(path, (item: T) => item)).items;
  }

  /** Lists page by page, retaining only what `transform` returns, so that a large collection is never fully in memory. */
  async listing<T, Transformed>(path: string, transform: (item: T) => Transformed): Promise<Listing<Transformed>> {
    const items: Transformed[] = [];
    for (let continueToken = ""; ;) {
      const page = await this.request<{ items: T[]; metadata: { continue?: string; resourceVersion: string } }>({
        method: "GET",
        path: withQuery(path, { limit: String(PAGE_SIZE), continue: continueToken }),
      });
      for (const item of page.items) items.push(transform(item));
      continueToken = page.metadata.continue ?? "";
      if (!continueToken) return { items, resourceVersion: page.metadata.resourceVersion };
    }
  }

  create<T>(path: string, body: unknown): Promise<T> {
    return this.request({ method: "POST", path, body });
  }

  patch<T>(path: string, body: unknown): Promise<T> {
    return this.request({ method: "PATCH", path, body, contentType: "application/merge-patch+json" });
  }

  /** Returns false, and changes nothing, if the object was modified or deleted after `resourceVersion`. */
  patchUnlessChanged(path: string, resourceVersion: string | undefined, body: object): Promise<boolean> {
    return this.patch(path, { ...body, metadata: { resourceVersion } }).then(
      () => true,
      (error) => (hasStatus(error, 404, 409) ? false : Promise.reject(error)),
    );
  }

  async remove(path: string, options: { gracePeriodSeconds?: number } = {}): Promise<void> {
    await ignoreNotFound(
      this.request({ method: "DELETE", path, body: { propagationPolicy: "Background", ...options } }),
    );
  }

  /** Server-side apply, with strict field validation. */
  async apply(object: KubeObject, options: { dryRun?: boolean; manager?: string } = {}): Promise<KubeObject> {
    const path = await this.resolvePath(object);
    if (!path) throw new KubeError(`the API server has no kind ${object.kind} in ${object.apiVersion}`, 404);
    const query = { fieldManager: options.manager ?? "hawser", force: "true", fieldValidation: "Strict" };
    return this.request({
      method: "PATCH",
      path: withQuery(path, options.dryRun ? { ...query, dryRun: "All" } : query),
      body: object,
      contentType: "application/apply-patch+yaml",
    });
  }

  async read(ref: ObjectRef): Promise<KubeObject | undefined> {
    const path = await this.resolvePath(ref);
    return path ? this.get(path) : undefined;
  }

  async patchObject(ref: ObjectRef, body: unknown): Promise<void> {
    const path = await this.resolvePath(ref);
    if (path) await this.patch(path, body);
  }

  async delete(ref: ObjectRef): Promise<void> {
    const path = await this.resolvePath(ref);
    if (path) await this.remove(path);
  }

  private async resolvePath({ apiVersion, kind, metadata }: ObjectRef): Promise<string | undefined> {
    const base = apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
    const resource = await this.findResource(base, kind);
    if (!resource) return undefined;
    const scope = resource.namespaced ? `/namespaces/${encodeURIComponent(metadata.namespace ?? "default")}` : "";
    return `${base}${scope}/${resource.name}/${encodeURIComponent(metadata.name)}`;
  }

  private async findResource(base: string, kind: string): Promise<Resource | undefined> {
    const pending =
      this.discovered.get(base) ?? this.get<{ resources: Resource[] }>(base).then((list) => list?.resources ?? []);
    this.discovered.set(base, pending);
    let found: Resource | undefined;
    try {
      found = (await pending).find((resource) => resource.kind === kind && !resource.name.includes("/"));
      return found;
    } finally {
      // A CRD may be added at any time, so a miss or a failure is not cached.
      if (!found) this.discovered.delete(base);
    }
  }
}

export function withQuery(path: string, query: Record<string, string>): string {
  return `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(query)}`;
}

async function ignoreNotFound<T>(pending: Promise<T>): Promise<T | undefined> {
  try {
    return await pending;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}
