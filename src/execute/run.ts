import { once } from "es-toolkit";
import type { Host } from "../agent/rpc/client.ts";
import { createKubeOverSsh, createRelayOverSsh } from "../inventory/api-transport.ts";
import { ArtifactProvider } from "../inventory/artifact-provider.ts";
import { ConnectionPool } from "../inventory/connection-pool.ts";
import { getListedStates, isControlPlane, type ObservedState } from "../inventory/observe.ts";
import { getRunningVersions, type Resolution, type ResolutionInput, resolveSpec } from "../inventory/resolution.ts";
import type { Kube } from "../kube/client.ts";
import type { ApiRelay } from "../kube/relay.ts";
import type { Spec } from "../spec/index.ts";
import { withoutOverrideSecrets } from "../spec/known-secrets.ts";
import type { ClusterPki } from "../state/pki.ts";
import { HawserError } from "../util/errors.ts";
import type { RunEvent, RunOptions } from "../util/events.ts";
import { requirePosix } from "../util/platform.ts";

/** The connections, API client and event sink that steps use. */
export class Run {
  readonly kube: Kube;
  readonly relay: ApiRelay;
  readonly signal: AbortSignal;
  readonly emit: (event: RunEvent) => void;
  /** The listed control planes that hold the cluster PKI. Grows as more are enrolled. */
  readonly pkiHolders = new Set<string>();
  /** The cluster PKI: read on first use, or set by the step that creates it. */
  getPki: () => Promise<ClusterPki> = once((): Promise<ClusterPki> => this.controlPlane().call("readPki"));
  /** The spec as passed by the caller. */
  readonly writtenSpec: Spec;
  /** Equals `writtenSpec` until `resolve` fills in the omitted fields. */
  spec: Spec;
  readonly connections: ConnectionPool;

  constructor(spec: Spec, connections: ConnectionPool, options: RunOptions) {
    this.writtenSpec = spec;
    this.spec = spec;
    this.connections = connections;
    this.signal = connections.signal;
    this.emit = options.onEvent ?? (() => {});
    const names = spec.nodes.filter(isControlPlane).map(({ name }) => name);
    const listControlPlanes = () => names.filter((name) => connections.has(name)).map((name) => connections.host(name));
    this.kube = createKubeOverSsh(listControlPlanes, connections.signal);
    this.relay = createRelayOverSsh(listControlPlanes, connections.signal);
  }

  /** `existing` overrides the cluster state observed on the hosts, e.g. with a backup's. */
  resolve(observed: ObservedState, existing?: ResolutionInput["existing"]): Resolution {
    const states = [...getListedStates(this.writtenSpec, observed).values()];
    const { applied } = observed;
    const resolution = resolveSpec(this.writtenSpec, {
      states,
      existing: existing ?? (applied && { applied, running: getRunningVersions(applied, states) }),
      bundle: this.connections.artifactProvider.bundle,
    });
    this.spec = resolution.spec;
    return resolution;
  }

  host(name: string): Host {
    return this.connections.host(name);
  }

  /** Returns a control plane that holds the PKI, preferring one other than `except`. */
  controlPlane(except?: string): Host {
    const names = [...this.pkiHolders];
    const name = names.find((name) => name !== except) ?? names[0];
    if (!name) throw new HawserError("no control plane is reachable");
    return this.host(name);
  }

  /** This run, with every API request sent to one control plane's own API server. */
  withApiServer(name: string): Run {
    return Object.create(this, { kube: { value: createKubeOverSsh(() => [this.host(name)], this.signal) } });
  }

  note(message: string): void {
    this.emit({ type: "note", message });
  }
}

/** Closes every connection afterwards. An aborted run throws the abort reason, not the errors that follow from it. */
export async function withRun<T>(spec: Spec, options: RunOptions, use: (run: Run) => Promise<T>): Promise<T> {
  options.signal?.throwIfAborted();
  requirePosix("log in to hosts");
  const connections = new ConnectionPool(await ArtifactProvider.open(spec), options.signal);
  try {
    return await use(new Run(spec, connections, options));
  } catch (error) {
    connections.signal.throwIfAborted();
    throw withoutOverrideSecrets(spec, error);
  } finally {
    await connections.close();
  }
}
