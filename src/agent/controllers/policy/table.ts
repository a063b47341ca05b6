/** An nftables table as data, and the commands that turn one state of it into another. */
import { difference } from "es-toolkit";

/** Keys, with a verdict each in a map and "" in a set. */
export type Elements = ReadonlyMap<string, string>;

export interface NftSet {
  /**
   * As in `typeof ip saddr : verdict`. The nft in older kube-proxy images crashes on a set that a newer nft has declared
   * with `type`, and on an anonymous map.
   */
  type: string;
  /** Its keys may be ranges. */
  hasIntervals?: boolean;
  /** Disjoint. A partition that two states of the table share is compared by reference. */
  partitions: Elements[];
}

/** A chain's rules never change under one name: other rules get another name. */
export interface NftChain {
  hook?: string;
  rules: string[];
}

export interface Table {
  name: string;
  sets: Map<string, NftSet>;
  chains: Map<string, NftChain>;
}

export function createSet(type: string, keys: Iterable<string>): NftSet {
  const elements = new Map<string, string>();
  for (const key of keys) elements.set(key, "");
  return { type, partitions: [elements] };
}

/** Replaces the table, whether or not it exists. */
export function formatReplacement(table: Table): string {
  const { name } = table;
  return `add table ${name}\ndelete table ${name}\nadd table ${name}\n${formatTableDiff(undefined, table)}`;
}

/** Empty when nothing differs. */
export function formatTableDiff(before: Table | undefined, { name: table, sets, chains }: Table): string {
  const lines: string[] = [];
  const newChains = [...chains].filter(([name]) => !before?.chains.has(name));
  for (const [name, { hook }] of newChains) lines.push(`add chain ${table} ${name}${hook ? ` { type ${hook}; }` : ""}`);
  for (const [name, set] of sets) {
    const { type, hasIntervals, partitions } = set;
    const oldPartitions = before?.sets.get(name)?.partitions;
    const declaration = `typeof ${type};${hasIntervals ? " flags interval;" : ""}`;
    if (!oldPartitions) lines.push(`add ${getKeyword(set)} ${table} ${name} { ${declaration} }`);
    const { removed, added } = oldPartitions
      ? diffPartitions(oldPartitions, partitions)
      : { removed: [], added: partitions.map(formatPartition) };
    if (removed.length > 0) lines.push(`delete element ${table} ${name} { ${removed.join(", ")} }`);
    if (added.some(Boolean)) lines.push(`add element ${table} ${name} { ${added.filter(Boolean).join(", ")} }`);
  }
  for (const [name, { rules }] of newChains) for (const rule of rules) lines.push(`add rule ${table} ${name} ${rule}`);

  // Chains refer to each other and to sets, so all are emptied before any is deleted.
  const oldChains = [...(before?.chains.keys() ?? [])].filter((name) => !chains.has(name));
  const oldSets = [...(before?.sets ?? [])].filter(([name]) => !sets.has(name));
  for (const verb of ["flush", "delete"]) {
    for (const name of oldChains) lines.push(`${verb} chain ${table} ${name}`);
    for (const [name, set] of oldSets) lines.push(`${verb} ${getKeyword(set)} ${table} ${name}`);
  }
  return lines.map((line) => `${line}\n`).join("");
}

function getKeyword({ type }: NftSet): string {
  return type.includes(":") ? "map" : "set";
}

const formattedPartitions = new WeakMap<Elements, string>();

/** Cached, since the whole table is saved after each change. */
function formatPartition(partition: Elements): string {
  const text =
    formattedPartitions.get(partition) ?? [...partition.keys()].map((key) => formatElement(partition, key)).join(", ");
  formattedPartitions.set(partition, text);
  return text;
}

function formatElement(elements: Elements, key: string): string {
  return elements.get(key) ? `${key} : ${elements.get(key)}` : key;
}

function diffPartitions(before: Elements[], after: Elements[]): { removed: string[]; added: string[] } {
  const [oldElements, newElements] = [
    mergePartitions(difference(before, after)),
    mergePartitions(difference(after, before)),
  ];
  return {
    removed: listMissingKeys(newElements, oldElements),
    added: listMissingKeys(oldElements, newElements).map((key) => formatElement(newElements, key)),
  };
}

function mergePartitions(partitions: Elements[]): Elements {
  const elements = new Map<string, string>();
  for (const partition of partitions) partition.forEach((value, key) => void elements.set(key, value));
  return elements;
}

function listMissingKeys(other: Elements, elements: Elements): string[] {
  const keys: string[] = [];
  elements.forEach((value, key) => {
    if (other.get(key) !== value) keys.push(key);
  });
  return keys;
}
