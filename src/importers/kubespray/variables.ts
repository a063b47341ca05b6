import { dirname } from "node:path";
import { LIMITS } from "../../spec/limits.ts";
import type { Tree } from "../../spec/read/tree.ts";
import { isSecretName } from "../../util/secret-names.ts";
import { type Draft, findReason } from "../draft.ts";
import { mayNameSecret } from "../secrets.ts";
import { isEmptyTree, Setting } from "../setting.ts";
import { type Inventory, type InventoryHost, type Layer, PRIORITY } from "./inventory.ts";
import { DEFAULTS, REASONS } from "./known.ts";
import { createStockFilter } from "./stock.ts";

/** Looks up a variable for one host. Of several aliases, the first that is set is used. */
export type Lookup = (name: string, ...olderNames: string[]) => Setting;

const REFERENCE =
  /\{\{ {0,9}([a-z_]\w{0,99}(?:\.\w{1,99}|\[(?:\d{1,4}|'[\w-]{1,99}'|"[\w-]{1,99}")\]){0,9}) {0,9}\}\}/gi;
/** The maximum number of values that one variable expands to, so that nested references cannot grow exponentially. */
const MAX_EXPANSIONS = 2000;
const FEATURE_SWITCH = /_enabled$|^(kubernetes_audit|kube_network_plugin_multus)$/;
const OVERRIDDEN =
  "another definition overrides this one, or it applies to only some hosts and Hawser has one value for all";

/** Looks up variables for hosts, expands plain references, and tracks which definitions were used. */
export class Variables {
  readonly #inventory: Inventory;
  readonly #draft: Draft;
  /** The first definition used for each requested variable. */
  readonly #requested = new Map<string, Tree | undefined>();
  readonly #used = new Map<Layer, Set<string>>();

  constructor(inventory: Inventory, draft: Draft) {
    this.#inventory = inventory;
    this.#draft = draft;
  }

  createLookup(host: InventoryHost): Lookup {
    const layers = this.#inventory.listLayers(host);
    const builtIn = new Map<string, unknown>([
      ["inventory_hostname", host.name],
      ["inventory_hostname_short", host.name.split(".")[0]],
      ["inventory_dir", dirname(host.file)],
    ]);
    const findLayer = (name: string): Layer | undefined => {
      const layer = layers.findLast(({ values }) => values.has(name));
      this.#requested.set(name, this.#requested.get(name) ?? layer?.values.get(name));
      if (layer) this.#used.set(layer, (this.#used.get(layer) ?? new Set()).add(name));
      return layer;
    };
    const resolveVariable = (name: string): Tree | undefined => {
      if (mayNameSecret(name)) return undefined;
      const fallback = builtIn.get(name) ?? (Object.hasOwn(DEFAULTS, name) ? Reflect.get(DEFAULTS, name) : undefined);
      return findLayer(name)?.values.get(name) ?? (fallback === undefined ? undefined : { value: fallback });
    };
    return (...names) => {
      for (const name of names) {
        const layer = findLayer(name);
        const tree = layer?.values.get(name);
        if (!layer || !tree || tree.value === null || tree.value === "") continue;
        return this.#draft.open(
          { ...expandTemplate(tree, resolveVariable, { remaining: MAX_EXPANSIONS }), line: tree.line },
          { file: layer.file },
          [name],
        );
      }
      return this.#draft.open({ value: null }, {}, names.slice(0, 1));
    };
  }

  listUnused(): void {
    const isStock = createStockFilter(this.#draft, this.#inventory.layers);
    for (const layer of this.#inventory.layers) {
      for (const [name, tree] of layer.values) {
        if (name === PRIORITY || this.#used.get(layer)?.has(name) || isEmptyTree(tree) || isStock(name, tree)) continue;
        const setting = new Setting(tree, [name], { file: layer.file, notes: this.#draft.notes });
        if (!this.#requested.has(name))
          setting.skip(findReason(name, REASONS), FEATURE_SWITCH.test(name) ? "high" : "low");
        else if (isSecretName(name) || this.#requested.get(name)?.value !== tree.value) setting.skip(OVERRIDDEN);
      }
    }
    this.#draft.listUnread();
  }
}

/** Replaces each resolvable `{{ name }}`. Filters, lookups and loops are left unchanged, and nothing is executed. */
export function expandTemplate(
  tree: Tree,
  findVariable: (name: string) => Tree | undefined,
  budget: { remaining: number },
  depth = 0,
): Tree {
  const { value } = tree;
  if (depth > LIMITS.depth || (depth > 0 && --budget.remaining < 0)) return { value: "{{ too many references }}" };
  const expandItem = (item: Tree): Tree => expandTemplate(item, findVariable, budget, depth === 0 ? 0 : depth + 1);
  if (Array.isArray(value)) return { ...tree, value: value.map(expandItem) };
  if (value instanceof Map)
    return { ...tree, value: new Map([...value].map(([key, item]) => [key, expandItem(item)])) };
  if (typeof value !== "string" || tree.tag || !value.includes("{{") || value.length > LIMITS.text) return tree;

  const resolveReference = (reference: string): Tree | undefined => {
    const [name = "", ...keys] = reference.match(/[\w-]+/g) ?? [];
    const getChild = (parent: Tree | undefined, key: string): Tree | undefined => {
      if (Array.isArray(parent?.value)) return parent.value[Number(key)];
      return parent?.value instanceof Map && !mayNameSecret(key) ? parent.value.get(key) : undefined;
    };
    const found = keys.reduce(getChild, findVariable(name));
    return found && expandTemplate(found, findVariable, budget, depth + 1);
  };
  const [firstMatch] = value.matchAll(REFERENCE);
  if (firstMatch?.[0] === value.trim()) return resolveReference(firstMatch[1] ?? "") ?? tree;
  const text = value.replace(REFERENCE, (original, reference: string) => {
    const found = resolveReference(reference);
    return !found || found.tag || typeof found.value === "object" ? original : (found.source ?? String(found.value));
  });
  return text.length > LIMITS.text ? tree : { value: text, line: tree.line };
}
