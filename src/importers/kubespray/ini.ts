import { type Tree, UnreadableError } from "../../spec/read/tree.ts";
import { parseYamlTrees } from "../../spec/read/yaml.ts";
import type { Source } from "../source.ts";
import type { Inventory } from "./inventory.ts";

const HEADER = /^\[\s*([^:\]\s]+)(?::(\w+))?\s*\]\s*(?:[#;].*)?$/;
const ASSIGNMENT = /^([a-z_][\w.-]*)\s*=(.*)$/is;

/** Reads Ansible's INI format. Errors report the line number but never its text, which may contain a password. */
export function readIni({ file, text }: Source, inventory: Inventory): void {
  let group = inventory.group("ungrouped");
  let section = "hosts";
  let groupValues = new Map<string, Tree>();
  for (const [index, rawLine] of text.split("\n").entries()) {
    const [content, line] = [rawLine.trim(), index + 1];
    if (content === "" || /^[#;]/.test(content)) continue;
    const header = HEADER.exec(content);
    if (header) {
      [group, section, groupValues] = [inventory.group(header[1] ?? ""), header[2] ?? "hosts", new Map()];
      if (["hosts", "vars", "children"].includes(section)) continue;
      throw new UnreadableError(
        "this section is of an unknown type",
        "Use [NAME], [NAME:vars] or [NAME:children].",
        line,
      );
    }
    if (section === "vars") {
      const [name, value] = parseAssignment(content, line);
      groupValues.set(name, parseLiteral(withoutComment(value), line));
      if (groupValues.size === 1 && group.inline.at(-1)?.values !== groupValues) {
        inventory.addLayer(group.inline, { file, values: groupValues });
      }
      continue;
    }
    const [first = "", ...rest] = splitWords(content, line);
    if (section === "hosts") {
      const values = rest
        .map((word) => parseAssignment(word, line))
        .map(([name, value]) => [name, parseLiteral(value, line)] as const);
      inventory.addHosts(group, first, { file, values: new Map(values) }, line);
    } else if (rest.length === 0) inventory.addChild(group, inventory.group(first));
    else throw new UnreadableError("this is not the name of one group", "Write each child on a separate line.", line);
  }
}

function parseAssignment(text: string, line: number): [string, string] {
  const [, name, value = ""] = ASSIGNMENT.exec(text) ?? [];
  if (name) return [name, value.trim()];
  const fix = "Write name=value, with quotes around a value that contains spaces.";
  throw new UnreadableError("a variable was expected here", fix, line);
}

/** Splits a line as a shell would, up to a comment. */
export function splitWords(text: string, line?: number): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quote = "";
  for (let index = 0; index < text.length; index++) {
    const char = text.charAt(index);
    const isEscape = char === "\\" && (quote === "" || (quote === '"' && /["\\]/.test(text.charAt(index + 1))));
    if (isEscape) word = (word ?? "") + text.charAt(++index);
    else if (quote) [word, quote] = char === quote ? [word, ""] : [word + char, quote];
    else if (char === "#" || (char === ";" && word === undefined)) break;
    else if (char === '"' || char === "'") [word, quote] = [word ?? "", char];
    else if (!/\s/.test(char)) word = (word ?? "") + char;
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  if (quote) throw new UnreadableError("a quote is not closed", "Close it on the same line.", line);
  return word === undefined ? words : [...words, word];
}

function withoutComment(value: string): string {
  const quoted = /^("[^"]*"|'[^']*')\s*(?:[#;]|$)/.exec(value)?.[1];
  return (
    quoted ??
    value
      .split(/\s[#;]/, 1)
      .join("")
      .trim()
  );
}

/** Ansible reads a value as a Python literal if it is one. Its lists and dictionaries are also YAML. */
function parseLiteral(text: string, line: number): Tree {
  if (/^(\[|\{(?![{%]))/.test(text)) {
    try {
      return { ...(parseYamlTrees(text).trees[0] ?? { value: null }), line };
    } catch (error) {
      if (!(error instanceof UnreadableError)) throw error;
    }
  }
  return { value: text === "None" ? null : text.replace(/^(["'])(.*)\1$/s, "$2"), line };
}
