/** Preconditions and notes for the versions that a run has resolved. Pure. */

import type { HostState } from "../../agent/rpc/handlers/observe.ts";
import { CATALOG, getCatalogVersions, NOT_INSTALLED } from "../../catalog/index.ts";
import { ARTIFACT_NAMES } from "../../catalog/sources.ts";
import { compareVersions, getMinorVersion, getReleaseLine } from "../../catalog/version.ts";
import type { Spec } from "../../spec/index.ts";
import { formatPath, type Issue } from "../../spec/problem.ts";
import { supportRules } from "../../spec/rules/versions.ts";
import { getVersions, listUsedComponents } from "../../spec/versions.ts";
import { HawserError } from "../../util/errors.ts";

const listSupportIssues = (spec: Spec): Issue[] => supportRules.flatMap((rule) => [...rule(spec)]);

export function checkSupport(resolved: Spec): HawserError[] {
  return listSupportIssues(resolved)
    .filter(({ severity }) => severity !== "warning")
    .map(({ path, message, fix }) => new HawserError(`${formatPath(path)}: ${message}`, { fix }));
}

/** `running` are the versions of etcd's members. */
export function checkEtcdChange(resolved: Spec, running: string[]): HawserError[] {
  const desired = getVersions(resolved).etcd;
  const field = resolved.artifacts.images.etcd ? "artifacts.images.etcd" : "versions.etcd";
  const sorted = running.toSorted(compareVersions);
  const [oldest, newest] = [sorted[0], sorted.at(-1)];
  if (!oldest || !newest) return [];
  const buildFailures = (message: string, fix: string): HawserError[] => [new HawserError(`etcd ${message}`, { fix })];
  if (compareVersions(desired, newest) < 0) {
    return buildFailures(
      `cannot go down from ${newest} to ${desired}: an older etcd may be unable to read the data`,
      `Set ${field} to ${newest} or later, or leave it out. To go back, restore a backup.`,
    );
  }
  const nextLine = `3.${getMinorVersion(oldest) + 1}`;
  if (getMinorVersion(desired) > getMinorVersion(oldest) + 1 || !desired.startsWith("3.")) {
    return buildFailures(
      `cannot go from ${oldest} to ${desired}: an upgrade cannot skip a minor version`,
      `First run \`hawser up\` with ${field} at the newest ${nextLine} release.`,
    );
  }
  const minVersion = getReleaseLine(desired) === nextLine ? CATALOG.etcdUpgradeFrom[nextLine] : undefined;
  if (!minVersion || compareVersions(oldest, minVersion) >= 0) return [];
  return buildFailures(
    `cannot go from ${oldest} to ${desired}: a rolling upgrade to ${nextLine} is safe only from ${minVersion} on`,
    `First run \`hawser up\` with ${field} at ${minVersion} or a later ${getReleaseLine(minVersion)} release.`,
  );
}

/** Lists the warnings that only the resolved spec causes, and the components with a newer release in the catalog. */
export function listVersionNotes(written: Spec, resolved: Spec, states: Map<string, HostState>): string[] {
  const known = new Set(listSupportIssues(written).map(({ message }) => message));
  const warnings = listSupportIssues(resolved).filter(({ message }) => !known.has(message));
  const [versions, catalog] = [getVersions(resolved), getCatalogVersions(resolved.kubernetes.version)];
  const outdated = listUsedComponents(resolved).filter(
    (name) =>
      !written.versions[name] &&
      !(name === "etcd" && written.artifacts.images.etcd) &&
      versions[name] !== NOT_INSTALLED &&
      compareVersions(versions[name], catalog[name]) < 0,
  );
  const newer = outdated.map((name) => `${name} ${catalog[name]} (in use: ${versions[name]})`).join(", ");
  const advice = written.artifacts.bundle
    ? "A new bundle brings them."
    : "Name them under `versions`, or they come with the next change of kubernetes.version.";
  return [
    ...warnings.map(({ message, fix }) => `${message}. ${fix}`),
    ...(outdated.length > 0 ? [`The catalog has newer releases: ${newer}. ${advice}`] : []),
    ...listUnmanagedRuntimeNotes(versions.containerd, states),
  ];
}

function listUnmanagedRuntimeNotes(desired: string, states: Map<string, HostState>): string[] {
  const hosts = [...states].flatMap(([name, { unmanagedContainerd }]) =>
    unmanagedContainerd?.version && compareVersions(unmanagedContainerd.version, desired) < 0
      ? [`${name} (${unmanagedContainerd.version})`]
      : [],
  );
  if (hosts.length === 0) return [];
  return [
    `These hosts have an unmanaged containerd that is older than ${desired}, and its runc: ${hosts.join(", ")}. Upgrade both with the host's package manager.`,
  ];
}

/** A version that `--limit` or a stopped roll has left on a few hosts must not spread once the file no longer names it. */
export function checkPartialRollouts(written: Spec, resolved: Spec, states: HostState[]): HawserError[] {
  if (written.artifacts.bundle) return [];
  const [target, catalog] = [getVersions(resolved), getCatalogVersions(resolved.kubernetes.version)];
  return (["containerd", "runc", "cniPlugins"] as const).flatMap((component) => {
    const installed = states.flatMap(({ record }) => record?.artifacts[ARTIFACT_NAMES[component]]?.version ?? []);
    const older = installed.filter((version) => version !== target[component]);
    const isRequested = written.versions[component] || target[component] === catalog[component];
    if (isRequested || older.length === 0 || older.length * 2 < installed.length) return [];
    const message = `${component} ${target[component]} runs on only ${installed.length - older.length} of ${installed.length} hosts, and the file names no version`;
    return new HawserError(message, {
      fix: `Set versions.${component} to ${target[component]} to continue, or to ${older[0]} to revert.`,
    });
  });
}
