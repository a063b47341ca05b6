/** The settings of one node: those for all nodes, with its own merged in. */
import { union, uniqBy } from "es-toolkit";
import { mergeSettings, type Settings } from "../util/merge.ts";
import type { HostSettings } from "./fields/hosts.ts";
import type { NodeSpec } from "./fields/nodes.ts";
import { resolveSecrets, type SecretResolver } from "./override-secrets.ts";
import type { Spec } from "./schema.ts";

export type NodeOverrideSection = keyof NonNullable<NodeSpec["overrides"]>;

export function getHostSettings({ hosts }: Spec, { files = [], sysctls, modules = [] }: NodeSpec): HostSettings {
  return {
    files: uniqBy([...files, ...hosts.files], ({ path }) => path),
    sysctls: { ...hosts.sysctls, ...sysctls },
    modules: union(hosts.modules, modules),
  };
}

/** The cluster's overrides of `section`, then the node's. */
export function listOverrideLayers(spec: Spec, node: NodeSpec, section: NodeOverrideSection): Settings[] {
  return [spec.overrides[section], node.overrides?.[section] ?? {}];
}

/** Merges each of `layers` into `defaults` in turn, so that a null in any of them removes a default. */
export function applyOverrides(defaults: Settings, layers: Settings[], resolve: SecretResolver): Settings {
  return layers.reduce<Settings>((merged, layer) => mergeSettings(merged, resolveSecrets(layer, resolve)), defaults);
}
