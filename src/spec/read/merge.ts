/** Merges several cluster files. */
import { isOverridePath } from "../override-secrets.ts";
import type { Path } from "../problem.ts";
import { listShapesOnPath, type Shape } from "../shape.ts";
import { findReferenceKey, type Tree } from "./tree.ts";

const NAMED_LISTS = ["nodes", "addons"];

export function markFile(tree: Tree, file: string): Tree {
  const { value } = tree;
  if (value instanceof Map)
    return { ...tree, file, value: new Map([...value].map(([key, item]) => [key, markFile(item, file)])) };
  return { ...tree, file, value: Array.isArray(value) ? value.map((item) => markFile(item, file)) : value };
}

/** Mappings merge by key, and nodes and add-ons by name. Any other value of `later` replaces that of `earlier`. */
export function mergeTrees(earlier: Tree | undefined, later: Tree, root: Shape, path: Path = []): Tree {
  if (!earlier || earlier.value === null) return later;
  // An empty section is more likely an unused key than a request to drop the values of `earlier`.
  if (later.value === null) return earlier;
  if (path.length === 1 && NAMED_LISTS.includes(String(path[0]))) return mergeByName(earlier, later, root, path);
  const isSecret =
    listShapesOnPath(root, path)[path.length - 1]?.secret || (isOverridePath(path) && findReferenceKey(later));
  if (isSecret || !(earlier.value instanceof Map && later.value instanceof Map)) return later;
  const merged = new Map(earlier.value);
  for (const [key, item] of later.value) merged.set(key, mergeTrees(merged.get(key), item, root, [...path, key]));
  return { ...later, value: merged };
}

function listItems(tree: Tree): Tree[] {
  return Array.isArray(tree.value) ? tree.value : [tree];
}

/** A node without a name is named after its address. */
function getName({ value }: Tree): string | undefined {
  const name = value instanceof Map ? (value.get("name") ?? value.get("address")) : undefined;
  return name && (name.source ?? String(name.value));
}

function mergeByName(earlier: Tree, later: Tree, root: Shape, path: Path): Tree {
  const items = [...listItems(earlier)];
  const indexes = new Map(items.map((item, index) => [getName(item), index]));
  indexes.delete(undefined);
  for (const item of listItems(later)) {
    const index = indexes.get(getName(item)) ?? items.length;
    // A duplicate name in `later` is kept, so that the rules reject it.
    indexes.delete(getName(item));
    items[index] = mergeTrees(items[index], item, root, [...path, index]);
  }
  return { ...later, value: items };
}
