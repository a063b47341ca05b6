import { type Document, isAlias, isMap, isScalar, type LineCounter, type ParsedNode, type YAMLMap } from "yaml";
import { LIMITS } from "../limits.ts";
import { type Issue, type Path, quoteValue } from "../problem.ts";
import {
  createDepthError,
  createProblemCountError,
  createValueCountError,
  type Scalar,
  type Tree,
  UnreadableError,
} from "./tree.ts";

const STANDARD_TAG = /^!(!(str|int|float|bool|null|map|seq))?$/;

/** Converts parsed documents to trees. It expands aliases, and counts what they expand to against the limits. */
export class TreeBuilder {
  readonly issues: Issue[] = [];
  /** Values marked with another tool's tag, such as Ansible's `!vault`. */
  readonly tagged: Tree[] = [];
  readonly #anchors = new Map<string, Tree>();
  readonly #lineCounter: LineCounter;
  #valueCount = 0;
  #characterCount = 0;

  constructor(lineCounter: LineCounter) {
    this.#lineCounter = lineCounter;
  }

  buildDocument({ contents }: Document.Parsed): Tree {
    this.#anchors.clear();
    return this.#buildTree(contents, []);
  }

  #getLine(node: ParsedNode | null): number | undefined {
    return node ? this.#lineCounter.linePos(node.range[0]).line : undefined;
  }

  #buildTree(node: ParsedNode | null, path: Path): Tree {
    const line = this.#getLine(node);
    if (!node) return { value: null, source: "", unquoted: true };
    if (isAlias(node)) {
      const anchor = this.#anchors.get(node.source);
      const fix = "Define the anchor first, or put a value that starts with * in quotes.";
      if (!anchor) throw new UnreadableError("this alias has no finished anchor above it", fix, line);
      this.#countExpansion(anchor, path.length, line);
      return anchor;
    }
    this.#countValue(isScalar(node) ? node.source : "", path.length, line);
    const tree: Tree = { line, value: null };
    if (isScalar(node)) {
      const { source, tag, type, value } = node;
      const unquoted = type === "PLAIN" && !tag;
      Object.assign(tree, { source, unquoted, value: source.length > LIMITS.text ? source : (value as Scalar) });
    } else if (isMap(node)) tree.value = this.#buildMapping(node, path);
    else tree.value = node.items.map((item, index) => this.#buildTree(item, [...path, index]));
    const tag = node.tag?.replace("tag:yaml.org,2002:", "!!");
    if (tag && !STANDARD_TAG.test(tag)) this.tagged.push(Object.assign(tree, { tag }));
    if (node.anchor) this.#anchors.set(node.anchor, tree);
    return tree;
  }

  #countValue(source: string, depth: number, line?: number): void {
    this.#characterCount += source.length;
    if (depth > LIMITS.depth) throw createDepthError(line);
    if (++this.#valueCount > LIMITS.values || this.#characterCount > LIMITS.bytes) throw createValueCountError(line);
  }

  #countExpansion({ value, source = "" }: Tree, depth: number, line?: number): void {
    this.#countValue(source, depth, line);
    if (value instanceof Map) for (const key of value.keys()) this.#countValue(key, depth, line);
    if (value instanceof Map || Array.isArray(value))
      for (const child of value.values()) this.#countExpansion(child, depth + 1, line);
  }

  #buildMapping({ items }: YAMLMap.Parsed, path: Path): Map<string, Tree> {
    const entries = new Map<string, Tree>();
    const merged: Tree[] = [];
    for (const item of items) {
      const key = this.#buildTree(item.key, path).source;
      const line = this.#getLine(item.key);
      if (key === undefined) {
        const fix = "Fill in any {{ template }} before Hawser reads the file.";
        throw new UnreadableError("a key here is not text", fix, line);
      }
      const tree = this.#buildTree(item.value, [...path, key]);
      const duplicate = entries.get(key);
      if (key === "<<")
        for (const { value } of Array.isArray(tree.value) ? tree.value : [tree]) merged.push({ value, line });
      else entries.set(key, tree.line === line ? tree : { ...tree, line });
      if (duplicate) {
        const message = `${quoteValue(key)} is given twice, here and on line ${duplicate.line}`;
        const fix = "Keep one. If a new list item starts here, add its dash.";
        if (this.issues.push({ path: [...path, key], message, fix }) > LIMITS.problems)
          throw createProblemCountError(message);
      }
    }
    for (const { value, line } of merged) {
      if (!(value instanceof Map)) throw new UnreadableError("<< can only merge mappings", "Point it at one.", line);
      for (const [key, tree] of value) if (!entries.has(key)) entries.set(key, tree);
    }
    return entries;
  }
}
