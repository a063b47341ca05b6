import type { HostState } from "../../agent/rpc/handlers/observe.ts";
import type { HostBlueprint } from "../../blueprint/types.ts";
import { PATHS } from "../../protocol/paths.ts";

const isConfiguration = (path: string): boolean =>
  path.startsWith(`${PATHS.cniConfig}/`) && /\.(conf|conflist|json)$/.test(path);

/** The CNI files that would override the cluster's network. The runtime uses the one whose name sorts first. */
export function listConflictingCniFiles(desired: HostBlueprint, { cniFiles = [], record }: HostState): string[] {
  const written = desired.files.map(({ path }) => path);
  const [managedPath] = [...written, ...desired.cleanupTargets.paths].filter(isConfiguration).sort();
  if (!managedPath) return [];
  // If the plugin's pod writes the file, any other file would be used until then.
  const hasManagedFile = written.includes(managedPath) || cniFiles.includes(managedPath);
  // Multus sorts first by design, and delegates to the managed plugin. On a new host it is left from another cluster.
  const isDelegatingPlugin = (path: string): boolean => path.includes("multus") && cniFiles.includes(managedPath);
  return cniFiles
    .filter((path) => isConfiguration(path) && path !== managedPath && !record?.files[path])
    .filter((path) => (path < managedPath || !hasManagedFile) && !isDelegatingPlugin(path));
}
