/** Overrides that the component itself accepts, and that then take nodes out of service. */
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { CRI, getValueAt } from "./overrides.ts";
import type { Rule } from "./rule.ts";

export const API_SERVER_ARGS = ["overrides", "kubeadm", "clusterConfiguration", "apiServer", "extraArgs"];

/** Why the API server cannot run with this flag. */
export function findApiServerConflict(name: string, value: string): string | undefined {
  const isAnonymousAuthDisabled = name.replaceAll("_", "-") === "anonymous-auth" && /^(false|f|0)$/i.test(value);
  return isAnonymousAuthDisabled ? "kubeadm's health probes and joins are anonymous" : undefined;
}

function* checkApiServerFlags(spec: Spec): Iterable<Issue> {
  const args = getValueAt(spec, API_SERVER_ARGS);
  for (const [index, arg] of Array.isArray(args) ? args.entries() : []) {
    const conflict = findApiServerConflict(String(arg?.name), String(arg?.value));
    if (!conflict) continue;
    yield {
      path: [...API_SERVER_ARGS, index],
      message: `with ${arg.name}=${arg.value} the kubelet would keep restarting the API server: ${conflict}`,
      fix: "Remove it. To limit who reaches the API, use firewall.apiCidrs.",
    };
  }
}

function* checkRegistryMirrors(spec: Spec): Iterable<Issue> {
  const path = [...CRI, "registry", "mirrors"];
  if (Object.keys(getValueAt(spec, path) ?? {}).length === 0) return;
  if (getValueAt(spec, [...CRI, "registry", "config_path"]) === "") return;
  yield {
    path,
    message: "containerd starts no pod with mirrors beside config_path, which Hawser sets",
    fix: 'Use the mirrors of registries, or add config_path: "" beside mirrors.',
  };
}

export const breakingOverrideRules: Rule[] = [checkApiServerFlags, checkRegistryMirrors];
