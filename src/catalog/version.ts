function parseVersionParts(version: string): number[] {
  const match = /^v?(\d+)\.(\d+)(?:\.(\d+))?/.exec(version);
  if (!match) throw new RangeError(`${JSON.stringify(version)} is not a version`);
  return match.slice(1).map((part) => Number(part ?? 0));
}

/** Negative when `a` is older. A leading `v` and a suffix such as `+build` are ignored. */
export function compareVersions(a: string, b: string): number {
  const other = parseVersionParts(b);
  const differences = parseVersionParts(a).map((part, index) => part - (other[index] ?? 0));
  return Math.sign(differences.find((difference) => difference !== 0) ?? 0);
}

/** Returns 34 for `1.34.3`. */
export function getMinorVersion(version: string): number {
  return parseVersionParts(version)[1] ?? 0;
}

/** Returns `1.34` for `1.34.3`. */
export function getReleaseLine(version: string): string {
  return parseVersionParts(version).slice(0, 2).join(".");
}

/** Undefined if `versions` has no defined entry. */
export function findNewest(versions: (string | undefined)[]): string | undefined {
  return versions
    .filter((version) => version !== undefined)
    .sort(compareVersions)
    .at(-1);
}

/** The release that an image's tag starts with, such as `3.6.18` for `etcd:3.6.18-0`. */
export function parseImageVersion(reference: string): string | undefined {
  return /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(reference)?.[1];
}
