import { hostname, userInfo } from "node:os";
import { maxBy } from "es-toolkit";
import type { Host } from "../agent/rpc/client.ts";
import type { ClusterState } from "../agent/rpc/handlers/api.ts";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { PATHS } from "../protocol/paths.ts";
import { isWindows, type NodeSpec, type Spec } from "../spec/index.ts";
import type { SshTarget } from "../ssh/client.ts";
import { type Applied, parseApplied } from "../state/applied.ts";
import { withErrorContext } from "../util/errors.ts";
import { waitFor } from "../util/wait.ts";
import type { ConnectionPool } from "./connection-pool.ts";

const READ_RETRY_SECONDS = 5;

export const isControlPlane = (node: Pick<NodeSpec, "roles">): boolean => node.roles.includes("control-plane");

export function getOperatorName(): string {
  return `${process.env.SUDO_USER ?? process.env.USER ?? userInfo().username}@${hostname()}`;
}

/**
 * The state of the hosts and the API. A host is in `states` or in `failures`: unreachable never means unprovisioned.
 */
export interface ObservedState {
  states: Map<string, HostState>;
  failures: Map<string, unknown>;
  /** The newest record on any control plane. */
  applied?: Applied;
  /** Absent when no API server responded. */
  cluster?: ClusterState;
  /** Why `cluster` is absent although an API server is ready. */
  clusterFailure?: unknown;
}

/** In the spec's order, and without the hosts being removed, whose state may be arbitrary. */
export function getListedStates({ nodes }: Spec, { states }: ObservedState): ObservedState["states"] {
  return new Map(
    nodes.flatMap(({ name }) => {
      const state = states.get(name);
      return state ? [[name, state]] : [];
    }),
  );
}

export interface ObserverOptions {
  /** The hosts whose new host key is accepted. */
  newKeys?: string[];
  /** Acquired on each control plane, before any worker is observed. */
  lock?: { acquire(host: Host): Promise<void>; update(observed: ObservedState, controlPlanes: string[]): void };
}

/** Connects to hosts and observes them. More hosts can be added as they become known. */
export class ClusterObserver {
  private readonly observed: ObservedState = { states: new Map(), failures: new Map() };
  private readonly connections: ConnectionPool;
  private readonly options: ObserverOptions;

  constructor(connections: ConnectionPool, options: ObserverOptions = {}) {
    this.connections = connections;
    this.options = options;
  }

  /** Makes the next `look` retry the failed hosts. */
  forgetFailures(): void {
    this.observed.failures.clear();
  }

  /** Discards the API state, and observes every listed host. */
  observe(nodes: NodeSpec[]): Promise<ObservedState> {
    this.observed.cluster = undefined;
    this.observed.clusterFailure = undefined;
    return this.add(nodes.filter(({ name }) => !this.observed.failures.has(name)));
  }

  async add(nodes: NodeSpec[]): Promise<ObservedState> {
    const { states, failures } = this.observed;
    let firstClusterRead: Promise<unknown> | undefined;
    const controlPlanes = nodes.filter(isControlPlane);
    const workers = nodes.filter((node) => !isControlPlane(node) && !isWindows(node));
    // All calls to a control plane are sent together, and cost one round trip.
    const observations = controlPlanes.map((node) => {
      const login = this.connectHost(node);
      const lock = login.then((host) => this.options.lock?.acquire(host));
      const hostState = login.then((host) => {
        firstClusterRead ??= this.readCluster(host);
        return host.call("observe");
      });
      return {
        lock,
        done: this.recordObservation(
          node,
          Promise.all([hostState, lock]).then(([state]) => state),
        ),
      };
    });
    // A worker observed before the lock is acquired could still be changed by the previous lock holder.
    const locked = this.options.lock && Promise.allSettled(observations.map(({ lock }) => lock));
    await Promise.all([
      ...observations.map(({ done }) => done),
      ...workers.map((node) =>
        this.recordObservation(
          node,
          Promise.all([this.connectHost(node), locked]).then(([host]) => host.call("observe")),
        ),
      ),
    ]);
    await firstClusterRead;
    for (const { name } of controlPlanes) {
      if (states.get(name)?.controlPlane.failing.includes("kube-apiserver") === false)
        await this.readReadyCluster(this.connections.host(name));
    }
    this.connections.signal.throwIfAborted();
    const records = [...states.values()].flatMap(({ record, applied }) =>
      record?.cluster && applied ? [applied] : [],
    );
    this.observed.applied = maxBy(records, ({ serial }) => serial);
    const observed = { ...this.observed, states: new Map(states), failures: new Map(failures) };
    this.options.lock?.update(
      observed,
      controlPlanes.map(({ name }) => name),
    );
    return observed;
  }

  private async connectHost(node: SshTarget): Promise<Host> {
    const { connections } = this;
    const newKey = this.options.newKeys?.includes(node.name);
    return connections.has(node.name) ? connections.host(node.name) : connections.connect(node, { newKey });
  }

  private async recordObservation({ name }: SshTarget, observation: Promise<HostState>): Promise<void> {
    try {
      const state = await observation;
      // The agent returns the file without validating it.
      this.observed.states.set(name, {
        ...state,
        applied: state.applied && parseApplied(state.applied, PATHS.applied),
      });
    } catch (error) {
      this.observed.states.delete(name);
      this.observed.failures.set(name, error);
    }
  }

  /** An API server that is ready and fails a read is not down, so the cluster must not be planned as if it were. */
  private async readReadyCluster(host: Host): Promise<void> {
    if (this.observed.cluster) return;
    const options = {
      timeoutSeconds: READ_RETRY_SECONDS,
      signal: this.connections.signal,
      fix: "Nothing was changed. Run again.",
    };
    try {
      this.observed.cluster = await waitFor("the cluster's objects to be read", options, () =>
        host.call("observeCluster"),
      );
      this.observed.clusterFailure = undefined;
    } catch (error) {
      this.observed.clusterFailure = withErrorContext(host.name, error);
    }
  }

  private async readCluster(host: Host): Promise<void> {
    if (this.observed.cluster) return;
    // Without a response the cluster state is unknown, which the planner handles.
    this.observed.cluster = await host.call("observeCluster").catch(() => undefined);
  }
}
