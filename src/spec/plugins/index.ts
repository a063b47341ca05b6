import { aci } from "./aci.ts";
import { calico } from "./calico.ts";
import { canal } from "./canal.ts";
import { cilium } from "./cilium.ts";
import { flannel } from "./flannel.ts";
import { mesh } from "./mesh.ts";
import { none } from "./none.ts";
import type { BackendOptions, PluginOptions } from "./plugin.ts";

const table = { mesh, flannel, canal, calico, cilium, aci, none };

type Table = typeof table;
export type PluginName = keyof Table;
export type BackendName = { [Name in PluginName]: keyof Table[Name]["backends"] }[PluginName];
type Blocks = {
  [Name in PluginName as Table[Name] extends { settings: unknown } ? Name : never]: Table[Name] extends {
    settings: infer Schema;
  }
    ? Schema
    : never;
};

export const PLUGINS: Record<PluginName, PluginOptions> = table;
export const PLUGIN_NAMES = Object.keys(table) as PluginName[];
export const BACKEND_NAMES = [...new Set(PLUGIN_NAMES.flatMap(listBackends))];

/** The plugins' own blocks, as fields of `network`. */
export const pluginBlocks = Object.fromEntries(
  Object.entries(PLUGINS).flatMap(([name, { settings }]) => (settings ? [[name, settings]] : [])),
) as Blocks;

export function listBackends(plugin: PluginName): BackendName[] {
  return Object.keys(PLUGINS[plugin].backends) as BackendName[];
}

export function getBackendOptions(plugin: PluginName, backend: BackendName | undefined): BackendOptions {
  return (backend && PLUGINS[plugin].backends[backend]) ?? {};
}
