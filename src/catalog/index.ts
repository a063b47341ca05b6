/** The release catalog. `npm run refresh-catalog` rewrites its data. */
import data from "./catalog.json" with { type: "json" };
import type { Catalog, Component, MinorEntry, MinorRange, Versions } from "./types.ts";
import { compareVersions, getReleaseLine } from "./version.ts";

export const CATALOG: Catalog = data;

/** The value of `versions.crictl` for a cluster without it. */
export const NOT_INSTALLED = "none";

export function listMinors(): string[] {
  return Object.keys(CATALOG.kubernetes);
}

export function findMinorEntry(kubernetesVersion: string): MinorEntry | undefined {
  return CATALOG.kubernetes[getReleaseLine(kubernetesVersion)];
}

/** A minor that the catalog lacks gets the versions of its newest. */
export function getCatalogVersions(kubernetesVersion: string): Versions {
  const entry = findMinorEntry(kubernetesVersion) ?? (Object.values(CATALOG.kubernetes).at(-1) as MinorEntry);
  return { ...entry.components, ...CATALOG.common };
}

/** The range of minors that `component` supports at `version`, if `kubernetesVersion` is outside it. */
export function findUnmetRange(
  component: Component,
  version: string,
  kubernetesVersion: string,
): MinorRange | undefined {
  const minor = getReleaseLine(kubernetesVersion);
  const range = CATALOG.support[component]?.[getReleaseLine(version)];
  const isOutside = compareVersions(minor, range?.from ?? minor) < 0 || compareVersions(minor, range?.to ?? minor) > 0;
  return isOutside ? range : undefined;
}

/** The newest minor that has a patch release, and that all of `components` support. */
export function getDefaultKubernetesVersion(
  components: readonly Component[] = [],
  versions: Partial<Versions> = {},
): string {
  const patched = Object.values(CATALOG.kubernetes)
    .map(({ version }) => version)
    .filter((version) => !version.endsWith(".0"));
  const isSupported = (kubernetes: string): boolean =>
    components.every(
      (name) => !findUnmetRange(name, versions[name] ?? getCatalogVersions(kubernetes)[name], kubernetes),
    );
  return patched.findLast(isSupported) ?? (patched.at(-1) as string);
}

/** Before the fix, the nft in kube-proxy's image crashes on most sets that nft 1.1.2 or later has written. */
export function hasSafeNftables(kubernetesVersion: string): boolean {
  const entry = findMinorEntry(kubernetesVersion);
  if (!entry) return true;
  return entry.safeNftablesFrom !== null && compareVersions(kubernetesVersion, entry.safeNftablesFrom) >= 0;
}
