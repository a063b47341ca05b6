/** Fills in what the file omits from what the cluster runs, what it was created with, and what a bundle holds. Pure. */
import { mapValues, omit, pick } from "es-toolkit";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { findBundledKubernetes, getBundledVersions, hasMetricsServer } from "../artifacts/bundle-versions.ts";
import type { Bundle } from "../artifacts/types.ts";
import { getCatalogVersions, NOT_INSTALLED } from "../catalog/index.ts";
import { ARTIFACT_NAMES } from "../catalog/sources.ts";
import { COMPONENT_NAMES, type Component, type Versions } from "../catalog/types.ts";
import { compareVersions, findNewest, getReleaseLine } from "../catalog/version.ts";
import {
  applyDefaults,
  type Defaults,
  getOmittedFields,
  getStaticDefaults,
  hasCatalogPatch,
} from "../spec/defaults.ts";
import { METRICS_SERVER_FIELD } from "../spec/fields/metrics-server.ts";
import type { Spec } from "../spec/index.ts";
import { findRequestedEtcd } from "../spec/requested-versions.ts";
import { listUsedComponents } from "../spec/versions.ts";
import type { Applied } from "../state/applied.ts";
import { findNftablesBlocker } from "./nftables-support.ts";

const VERSION_FIELD = "kubernetes.version";
const PROXY_MODE_FIELD = "network.kubeProxy";

export interface RunningVersions extends Partial<Versions> {
  kubernetes: string;
}

export interface ResolutionInput {
  states: HostState[];
  /** Absent for a cluster that is yet to be created. */
  existing?: { applied: Applied; running: RunningVersions };
  bundle?: Bundle;
}

export interface Resolution {
  /** Its `versions` names every component. */
  spec: Spec;
  /** The part that `applied.json` stores. */
  record: Pick<Applied, "spec" | "defaults" | "versions">;
}

/**
 * Hosts take precedence: the record has the versions of the last completed run, and a later run may have changed some.
 */
export function getRunningVersions(applied: Applied, states: HostState[]): RunningVersions {
  const enrolledStates = states.filter(({ record }) => record?.cluster);
  const findNewestOnHosts = (read: (state: HostState) => string | undefined): string | undefined =>
    findNewest(enrolledStates.map(read));
  const binaries = mapValues(
    omit(ARTIFACT_NAMES, ["etcd", "node"]),
    (name, component) =>
      findNewestOnHosts(({ record }) => record?.artifacts[name]?.version) ?? applied.versions[component],
  );
  // The oldest, since a new host's first session uses the catalog's version, which must not upgrade the other hosts.
  const [node] = enrolledStates.flatMap(({ installed }) => installed.runtime ?? []).sort(compareVersions);
  return {
    ...applied.versions,
    ...binaries,
    node,
    etcd: findNewestOnHosts(({ controlPlane }) => controlPlane.etcdVersion) ?? applied.versions.etcd,
    kubernetes: findNewestOnHosts(({ controlPlane }) => controlPlane.version) ?? applied.spec.kubernetes.version,
  };
}

export function resolveSpec(written: Spec, input: ResolutionInput): Resolution {
  const { existing, bundle, states } = input;
  const omitted = getOmittedFields(written);
  const defaults: Defaults = { ...getStaticDefaults(), ...existing?.applied.defaults };
  if (!(PROXY_MODE_FIELD in defaults) && states.some((state) => findNftablesBlocker(state)))
    defaults[PROXY_MODE_FIELD] = "iptables";
  if (!existing && bundle && !hasMetricsServer(written, bundle)) defaults[METRICS_SERVER_FIELD] = false;
  const version = selectKubernetesVersion(written, input);
  const stored = applyDefaults(written, defaults, version);
  // The mode depends on the release and on the hosts, and must not change with them later.
  if (PROXY_MODE_FIELD in omitted) defaults[PROXY_MODE_FIELD] = stored.network.kubeProxy;

  const available: Partial<Versions> = bundle
    ? getBundledVersions(stored, bundle, existing?.running)
    : getCatalogVersions(version);
  const canUpgrade = !existing || Boolean(bundle) || isUpgrade(version, existing);
  const selectVersion = (name: Component): string => {
    const requested = name === "etcd" ? findRequestedEtcd(stored) : stored.versions[name];
    if (requested) return requested;
    // Helm runs on the operator's machine, and is no part of the cluster.
    const retained = name === "helm" ? undefined : existing?.running[name];
    const running = retained === NOT_INSTALLED ? undefined : retained;
    if (name === "crictl" && !running) return (canUpgrade && available.crictl) || NOT_INSTALLED;
    return (
      findNewest([running, canUpgrade || !running ? available[name] : undefined]) ?? getCatalogVersions(version)[name]
    );
  };
  const versions = Object.fromEntries(COMPONENT_NAMES.map((name) => [name, selectVersion(name)])) as Versions;
  return {
    spec: { ...stored, versions },
    record: {
      spec: stored,
      defaults,
      versions: { ...omit(pick(versions, listUsedComponents(stored)), ["helm", "node"]), kubernetes: version },
    },
  };
}

/** Also true for an upgrade that was interrupted after the control planes had changed. */
function isUpgrade(version: string, { applied, running }: NonNullable<ResolutionInput["existing"]>): boolean {
  return version !== running.kubernetes || compareVersions(version, applied.versions.kubernetes ?? version) > 0;
}

function selectKubernetesVersion(written: Spec, { existing, bundle }: ResolutionInput): string {
  const { version } = written.kubernetes;
  const [running, bundled] = [existing?.running.kubernetes, bundle && findBundledKubernetes(bundle)];
  if (VERSION_FIELD in getOmittedFields(written)) return running ?? bundled ?? version;
  if (!hasCatalogPatch(written)) return version;
  const isSameMinor = (other?: string): boolean =>
    Boolean(other) && getReleaseLine(other ?? "") === getReleaseLine(version);
  return findNewest([isSameMinor(bundled) ? bundled : version, isSameMinor(running) ? running : undefined]) ?? version;
}
