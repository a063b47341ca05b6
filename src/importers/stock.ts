/** Values that a tool's generator or sample file writes. The user did not choose them, so they get no note. */
import { isPlainObject } from "es-toolkit";
import type { Tree } from "../spec/read/tree.ts";
import type { Setting } from "./setting.ts";

type StockValue = string | number | boolean | RegExp;

/** Mirrors the file's structure. A list holds alternatives. */
export interface StockValues {
  [key: string]: StockValue | StockValue[] | StockValues;
}

/** True if every scalar in `tree` matches `stock`. */
export function isStock({ value, source }: Tree, stock: StockValues[string] | undefined): boolean {
  if (value === null || value === "") return true;
  if (stock === undefined) return false;
  if (Array.isArray(value)) return value.every((item) => isStock(item, stock));
  if (value instanceof Map)
    return [...value].every(([key, item]) => isStock(item, isPlainObject(stock) ? getStockChild(stock, key) : stock));
  const text = source ?? String(value);
  return [stock]
    .flat()
    .some((item) => (item instanceof RegExp ? item.test(text) : String(item).toLowerCase() === text.toLowerCase()));
}

export function getStockChild(stock: StockValues[string] | undefined, key: string): StockValues[string] | undefined {
  return isPlainObject(stock) && Object.hasOwn(stock, key) ? Reflect.get(stock, key) : undefined;
}

/** Marks the settings below `parent` that have their stock value as read. */
export function acceptStock(parent: Setting, stock: StockValues[string] | undefined): void {
  if (isStock(parent.tree, stock)) parent.accept();
  else if (isPlainObject(stock)) for (const [key, child] of Object.entries(stock)) acceptStock(parent.get(key), child);
}
