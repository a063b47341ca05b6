import { isDeepStrictEqual } from "node:util";
import type { Role } from "../spec/index.ts";
import type { Path } from "../spec/problem.ts";
import type { Tree } from "../spec/read/tree.ts";
import type { Family } from "../util/address.ts";
import { isSecretName } from "../util/secret-names.ts";
import { SECRET } from "./secrets.ts";
import { type Origin, Setting } from "./setting.ts";
import type { Importance, ImportNote, ImportOptions } from "./types.ts";

export interface DraftNode {
  name?: string;
  address: string;
  internalAddress?: string[];
  roles: Role[];
  os?: string;
  instanceId?: string;
  providerId?: string;
  files?: { path: string; source: string; mode?: string }[];
  labels?: Record<string, string>;
  taints?: string[];
  ssh?: Record<string, unknown>;
}

/** Pairs of a setting name pattern and the reason why matching settings are skipped. */
export type Reasons = [RegExp, string][];

export function findReason(name: string, reasons: Reasons): string {
  if (isSecretName(name)) return SECRET;
  return reasons.find(([pattern]) => pattern.test(name))?.[1] ?? "Hawser has no such setting";
}

type Fields = Map<string, { value: unknown; from?: Setting }>;

/** The fields that a node may override. */
const NODE_FIELD = /^(overrides\.kubelet(Args)?|hosts)(\.|$)/;

/** The cluster.yaml under construction, and the notes on settings that were not converted. */
export class Draft {
  readonly options: ImportOptions;
  readonly nodes: DraftNode[] = [];
  readonly notes: ImportNote[] = [];
  /** By family, since the order of the pod ranges may be learned later. */
  readonly nodePrefix: Partial<Record<Family, number>> = {};
  /** By dotted path. */
  readonly fields: Fields = new Map();
  /** What `withNodes` has set, by the path of the cluster-wide field. */
  readonly nodeFields = new Map<DraftNode, Fields>();
  /** The API server's `oidc-*` flags from all sources, which are converted together. */
  readonly oidcFlags: [string, Setting][] = [];
  /** The nodes that the current `withNodes` call is for. */
  scopedNodes: DraftNode[] = [];
  inlineAddons: string | undefined;
  readonly #roots: Setting[] = [];

  constructor(options: ImportOptions) {
    this.options = options;
  }

  /** Starts reading a tree. What stays unread in it is listed by `listUnread`. */
  open(tree: Tree, origin: Omit<Origin, "notes">, path: Path = []): Setting {
    const root = new Setting(tree, path, { ...origin, notes: this.notes });
    if (tree.value !== null) this.#roots.push(root);
    return root;
  }

  /** During `convert`, kubelet and host settings apply to `nodes` alone or, if that is empty, to every node. */
  withNodes(nodes: DraftNode[], convert: () => void): void {
    this.scopedNodes = nodes;
    convert();
    this.scopedNodes = [];
  }

  /** Sets defaults, such as the source tool's. A field that `carry` has set takes precedence. */
  assume(values: Record<string, unknown>): void {
    for (const [field, value] of Object.entries(values)) {
      for (const fields of this.#selectFields(field)) if (!fields.get(field)?.from) fields.set(field, { value });
    }
  }

  /** Writes a setting's value, if it has one. Of two settings for one field, the later wins. */
  carry(field: string, from: Setting, value: unknown): void {
    if (value === undefined || (typeof value === "object" && Object.keys(value ?? {}).length === 0)) return;
    for (const fields of this.#selectFields(field)) {
      const previous = fields.get(field);
      if (previous?.from && !isDeepStrictEqual(previous.value, value)) {
        const other = previous.from.origin.file === from.origin.file ? from.name : from.origin.file;
        const scope = fields === this.fields ? "the whole cluster" : "the same nodes";
        previous.from.note(`not carried over: ${other} sets a different value, and ${field} applies to ${scope}`);
      }
      fields.set(field, { value, from });
    }
  }

  /** `carry` for several settings that are each read in the same way. */
  carryAll(read: "text" | "texts" | "number" | "amount" | "flag", settings: Record<string, Setting>): void {
    for (const [field, setting] of Object.entries(settings)) this.carry(field, setting, setting[read]());
  }

  append(field: string, ...items: unknown[]): void {
    const list = this.list<unknown>(field);
    for (const item of items) list.push(item);
    this.fields.set(field, { value: list });
  }

  value(field: string): unknown {
    return this.#selectFields(field)[0]?.get(field)?.value;
  }

  list<Item = string>(field: string): Item[] {
    return (this.value(field) ?? []) as Item[];
  }

  note(message: string, importance: Importance = "normal"): void {
    this.notes.push({ setting: "", message, importance });
  }

  listUnread(reasons: Reasons = []): void {
    for (const root of this.#roots.splice(0)) {
      for (const setting of root.unread()) setting.skip(findReason(setting.name, reasons), "low");
    }
  }

  #selectFields(field: string): Fields[] {
    if (this.scopedNodes.length === 0 || !NODE_FIELD.test(field)) return [this.fields];
    return this.scopedNodes.map((node) => this.nodeFields.getOrInsertComputed(node, () => new Map()));
  }
}
