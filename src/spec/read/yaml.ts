import { lowerFirst } from "es-toolkit";
import { Composer, CST, Lexer, LineCounter, Parser } from "yaml";
import { LIMITS } from "../limits.ts";
import type { Issue } from "../problem.ts";
import { createDepthError, createSizeError, createValueCountError, type Tree, UnreadableError } from "./tree.ts";
import { TreeBuilder } from "./tree-builder.ts";

/** The library's check of keys is quadratic, and `TreeBuilder` has one of its own. */
const PARSE_OPTIONS = { uniqueKeys: false, resolveKnownTags: false, schema: "core", merge: false };
/** A value comes with its indentation, separator and line end. */
const MAX_LEXEME_COUNT = 5 * LIMITS.values;
const CONTROL_LEXEMES: string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];

interface ParsedTrees {
  trees: Tree[];
  issues: Issue[];
  tagged: Tree[];
}

/** Causes that are detectable in the lines around a syntax error. */
const SYNTAX_FIXES: [RegExp, string][] = [
  [/^ *\t/m, "Indent with spaces, not tabs."],
  [/\u00a0/, "There are no-break spaces here, as when text is copied from a web page; use ordinary spaces."],
  [/^```/m, "Remove the Markdown fence (```) around the file."],
  [/^(<{7}|={7}|>{7})/m, "Resolve the merge conflict."],
  [/(^|\s)\/[/*]/, "Comments start with #, in JSON too."],
  [/\{\{|\{%|\$\{/, "Fill in the template before Hawser reads the file."],
  [/: +[!@`%&|>]\S/, "Put a value that starts with a punctuation mark in quotes."],
];

/** Throws `UnreadableError`. Duplicate keys are only `issues`, since the rest can still be checked. */
export function parseYamlTree(raw: string): { tree: Tree; issues: Issue[] } {
  const { trees, issues, tagged } = parseYamlTrees(raw);
  const [tree, second] = trees;
  if (tagged[0]) {
    const fix = "Put a value that starts with ! in quotes.";
    throw new UnreadableError("this is not valid YAML: unknown tag", fix, tagged[0].line);
  }
  if (!tree) throw new UnreadableError("the file is empty", "`hawser init` writes a starter file.");
  if (second)
    throw new UnreadableError("a second YAML document starts here", "Keep one cluster in a file.", second.line);
  return { tree, issues };
}

/** Reads any number of documents, within the limits. Throws `UnreadableError`. */
export function parseYamlTrees(raw: string): ParsedTrees {
  const text = normalizeText(raw);
  const controlIndex = text.search(/(?![\t\n\x85])\p{Cc}/u);
  if (controlIndex >= 0) {
    const line = text.slice(0, controlIndex).split("\n").length;
    throw new UnreadableError("this line has a control character", "Remove the character, or retype the line.", line);
  }
  // Counting separators is much faster than parsing.
  const separators = /[,[{]\n?|[-:?] |\n/g;
  for (let count = 0; separators.test(text);) if (++count > LIMITS.values) throw createValueCountError();
  try {
    return buildTrees(text);
  } catch (error) {
    const indented = /\n *[\]}]/.test(text) ? indentClosingBrackets(text) : text;
    if (indented === text) throw error;
    return buildTrees(indented);
  }
}

/** Without a byte-order mark, and with Unix line ends. Throws `UnreadableError`. */
export function normalizeText(raw: string): string {
  if (Buffer.byteLength(raw) > LIMITS.bytes) throw createSizeError();
  if (raw.includes("\0")) throw new UnreadableError("the file is not UTF-8 text", "Save it as UTF-8, not UTF-16.");
  const lines = raw.replace(/^\ufeff/, "").split(/\r\n?|\n/, LIMITS.values + 1);
  if (lines.length > LIMITS.values) throw createValueCountError();
  return lines.join("\n");
}

function buildTrees(text: string): ParsedTrees {
  const lineCounter = new LineCounter();
  const builder = new TreeBuilder(lineCounter);
  let firstError: Error | undefined;
  const onError = (
    source: number | number[] | { offset: number },
    _: string,
    message: string,
    isWarning = false,
  ): void => {
    if (isWarning) return;
    const [offset = 0] = [Object(source).offset ?? source].flat();
    firstError ??= createSyntaxError(message, lineCounter.linePos(offset).line, text);
    throw firstError;
  };
  // The composer would otherwise collect every error, and a file can have millions.
  const composer = new Composer(PARSE_OPTIONS);
  Reflect.set(composer, "onError", onError);
  const trees: Tree[] = [];
  for (const document of composer.compose(parseTokens(text, lineCounter, onError))) {
    for (const { pos, code, message } of document.errors) onError(pos, code, message);
    trees.push(builder.buildDocument(document));
  }
  return { trees: trees.filter(({ value }) => value !== null), issues: builder.issues, tagged: builder.tagged };
}

/** Applies the limits while it reads, before the syntax tree has used much memory. */
function* parseTokens(
  text: string,
  lineCounter: LineCounter,
  onError: (offset: number, code: string, message: string) => void,
): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  let lexemeCount = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "error") onError(token.offset, token.type, token.message);
      yield token;
    }
    if (++lexemeCount > MAX_LEXEME_COUNT) throw createValueCountError();
    if (parser.stack.length > 2 * LIMITS.depth) throw createDepthError(lineCounter.linePos(parser.offset).line);
  }
  yield* parser.end();
}

/** Users close a bracket in the column of its key, and strict YAML requires more indentation. */
function indentClosingBrackets(text: string): string {
  let indented = "";
  for (const lexeme of new Lexer().lex(text))
    if (!CONTROL_LEXEMES.includes(lexeme)) indented += /^[\]}]$/.test(lexeme) ? ` ${lexeme}` : lexeme;
  return indented;
}

/** Cuts a message of the YAML library where it starts to quote the input, which may hold a secret. */
export function redactYamlMessage(message: string): string {
  return /\btag\b/.test(message) ? "a tag cannot be read" : lowerFirst(message.replace(/(: | \\).*/s, ""));
}

function createSyntaxError(message: string, line: number, text: string): UnreadableError {
  const contextLines = text
    .split("\n", line + 1)
    .slice(Math.max(line - 2, 0))
    .join("\n");
  const fix = SYNTAX_FIXES.find(([pattern]) => pattern.test(contextLines))?.[1];
  return new UnreadableError(
    `this is not valid YAML: ${redactYamlMessage(message)}`,
    fix ?? "Check the indentation, quotes and brackets here and on the line above.",
    line,
  );
}
