import { formatPath, type Path } from "../spec/problem.ts";
import { BOOLEAN_WORDS } from "../spec/read/coerce.ts";
import type { Tree } from "../spec/read/tree.ts";
import { isSecretName } from "../util/secret-names.ts";
import { looksSecret, SECRET } from "./secrets.ts";
import type { Importance, ImportNote } from "./types.ts";

export interface Origin {
  file?: string;
  /** RKE1 is written in Go, where 0 means unset. */
  zeroIsUnset?: boolean;
  notes: ImportNote[];
}

const PLACEHOLDER = /\{\{|\{%|\$\{/;

/**
 * One value in another tool's file, present or not. It records whether it was read, so that whatever an importer
 * does not know can be listed afterwards. A value that cannot be used reads as unset, and leaves a note.
 */
export class Setting {
  readonly tree: Tree;
  readonly path: Path;
  readonly origin: Origin;
  #children: Map<string | number, Setting> | undefined;
  #isConsumed = false;
  #isSkipped = false;

  constructor(tree: Tree, path: Path, origin: Origin) {
    this.tree = tree;
    this.path = path;
    this.origin = origin;
  }

  get name(): string {
    // In `{ password:hunter2 }` the value is part of the key.
    return formatPath(this.path.map((key) => (typeof key === "string" ? key.replace(/[:=].*/s, "") : key)));
  }

  get isSet(): boolean {
    return !isEmptyTree(this.tree, this.origin.zeroIsUnset ? [0] : []);
  }

  get(...keys: string[]): Setting {
    return keys.reduce<Setting>((parent, key) => {
      const { value } = parent.tree;
      return parent.#getChild(key, value instanceof Map ? value.get(key) : undefined);
    }, this);
  }

  entries(): [string, Setting][] {
    return this.tree.value instanceof Map ? [...this.tree.value.keys()].map((key) => [key, this.get(key)]) : [];
  }

  /** One value counts as a list of one. */
  items(): Setting[] {
    const { value } = this.tree;
    if (!Array.isArray(value)) return this.isSet ? [this] : [];
    return value.map((tree, index) => this.#getChild(index, tree)).filter((item) => item.isSet);
  }

  /** The source text, so that `1.30` and `0644` keep their meaning. */
  text(): string | undefined {
    return this.isSet ? this.exactText() : undefined;
  }

  /** Like `text`, where 0 and "" are values. */
  exactText(): string | undefined {
    const { value, source, tag } = this.tree;
    if (this.#isSkipped) return undefined;
    if (tag === "!vault") return this.skip(SECRET);
    if (typeof value === "object" && value !== null) return this.skip("a single value was expected here");
    const text = value === null ? "" : (source ?? String(value)).trim();
    if (PLACEHOLDER.test(text))
      return this.skip("the value is a template that these files do not resolve; set it manually");
    if (looksSecret(text)) return this.skip(SECRET);
    this.#isConsumed = true;
    return text;
  }

  /** The items of a list, or of text with commas. */
  texts(): string[] {
    return this.items()
      .flatMap((item) => item.text()?.split(",") ?? [])
      .map((text) => text.trim())
      .filter(Boolean);
  }

  number(): number | undefined {
    const text = this.text();
    if (text === undefined || (this.origin.zeroIsUnset && text === "0")) return undefined;
    return /^-?\d{1,15}$/.test(text) ? Number(text) : this.skip("an integer was expected here");
  }

  /** A count, or a percentage as text. */
  amount(): number | string | undefined {
    return this.text()?.endsWith("%") ? this.text() : this.number();
  }

  flag(): boolean | undefined {
    const word = this.text()?.toLowerCase();
    if (word === undefined) return undefined;
    if ([...BOOLEAN_WORDS.true, "1"].includes(word)) return true;
    return [...BOOLEAN_WORDS.false, "0"].includes(word) ? false : this.skip("true or false was expected here");
  }

  /** A mapping of text, such as labels. */
  pairs(): Record<string, string> {
    const pairs = this.entries().map(([key, item]) => [key, item.exactText()]);
    return Object.fromEntries(pairs.filter(([, text]) => text !== undefined));
  }

  /** Free-form settings as plain data, without secrets. */
  data(): unknown {
    const { value, unquoted } = this.tree;
    if (Array.isArray(value)) return this.items().flatMap((item) => item.data() ?? []);
    if (value instanceof Map) {
      const read = ([key, item]: [string, Setting]): unknown[] => [
        key,
        isSecretName(key) ? item.skip(SECRET) : item.data(),
      ];
      return Object.fromEntries(
        this.entries()
          .map(read)
          .filter(([, data]) => data !== undefined),
      );
    }
    const text = value === null ? undefined : this.exactText();
    if (text === undefined) return undefined;
    return unquoted && /^(yes|no|on|off)$/i.test(text) ? this.flag() : value;
  }

  /** Marks as read a setting that needs no field, since its effect is the same in every Hawser cluster. */
  accept(): void {
    this.#isConsumed = true;
  }

  note(message: string, importance: Importance = "normal"): void {
    this.origin.notes.push({ setting: this.name, file: this.origin.file, line: this.tree.line, message, importance });
  }

  /** Adds a note with `reason` if the setting is set. */
  skip(reason: string, importance?: Importance): undefined {
    if (this.isSet && !this.#isSkipped) this.note(`not carried over: ${reason}`, importance);
    this.#isConsumed = this.#isSkipped = true;
    return undefined;
  }

  /** The outermost settings that are not empty and were never read. */
  unread(): Setting[] {
    if (this.#isConsumed || isEmptyTree(this.tree, this.origin.zeroIsUnset ? [0, false] : [])) return [];
    const { value } = this.tree;
    const isCollection = typeof value === "object" && value !== null;
    if (!isCollection || (!this.#children && this.path.length > 0)) return [this];
    const children = Array.isArray(value) ? this.items() : this.entries().map(([, item]) => item);
    return children.flatMap((child) => child.unread());
  }

  #getChild(key: string | number, tree: Tree | undefined): Setting {
    const { value } = this.tree;
    if (typeof value === "object") this.#children ??= new Map();
    const child = this.#children?.get(key) ?? new Setting(tree ?? { value: null }, [...this.path, key], this.origin);
    if (tree) this.#children?.set(key, child);
    return child;
  }
}

export function isEmptyTree({ value }: Tree, zeroValues: unknown[] = []): boolean {
  if (value === null || value === "" || zeroValues.includes(value)) return true;
  if (typeof value !== "object") return false;
  for (const item of value.values()) if (!isEmptyTree(item, zeroValues)) return false;
  return true;
}

/** Returns the first setting that is set. Each other one with a different value gets a note. */
export function findFirstSet(first: Setting, ...others: Setting[]): Setting {
  const selected = [first, ...others].find(({ isSet }) => isSet) ?? first;
  for (const overridden of others.filter((other) => other !== selected && other.isSet)) {
    if (overridden.tree.value === selected.tree.value) overridden.accept();
    else overridden.skip(`${selected.name} takes precedence`);
  }
  return selected;
}
