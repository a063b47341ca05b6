import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { LIMITS } from "../limits.ts";
import { isOverridePath } from "../override-secrets.ts";
import { formatPath, type Issue, type Path, quoteValue } from "../problem.ts";
import { getFields, type Shape } from "../shape.ts";
import { findClosestName } from "../suggest.ts";
import { createProblemCountError, findReferenceKey, type Scalar, type Tree, UnreadableError } from "./tree.ts";

export const BOOLEAN_WORDS = { true: ["true", "yes", "on"], false: ["false", "no", "off"] };

interface Context {
  baseDir: string;
  issues: Issue[];
}

/**
 * Coerces `tree` to the type that `shape` expects, so that no field handles alternative spellings itself.
 * A value that cannot be coerced is left for the schema to reject. Unknown keys are reported and dropped.
 */
export function coerceTree(tree: Tree, shape: Shape, path: Path, context: Context): unknown {
  const { value } = tree;
  const size = value instanceof Map ? value.size : Array.isArray(value) ? value.length : 0;
  if (size > LIMITS.nodes) {
    const message = `${formatPath(path) || "the file"} has ${size} entries`;
    throw new UnreadableError(message, `Give at most ${LIMITS.nodes}.`, tree.line);
  }
  if (shape.kind === "union")
    return coerceTree(tree, selectUnionOption(tree, shape.options) ?? { ...shape, kind: "any" }, path, context);
  if (shape.kind === "list") {
    const items = Array.isArray(value) ? value : [tree];
    return items.map((item, index) => coerceTree(item, shape.item, [...path, index], context));
  }
  if (value instanceof Map && shape.kind === "object") return coerceFields(value, shape, path, context);
  if (typeof value === "object" && value !== null) {
    const isSecretFile = isOverridePath(path) && findReferenceKey(tree) === "file";
    const freeFormShape: Shape = {
      ...(isSecretFile ? { kind: "text", localPath: true } : { kind: "any" }),
      required: true,
      schema: shape.schema,
    };
    const itemShape = shape.kind === "record" ? shape.values : freeFormShape;
    if (Array.isArray(value)) return value.map((item, index) => coerceTree(item, itemShape, [...path, index], context));
    if (value.has("__proto__")) {
      context.issues.push({
        path: [...path, "__proto__"],
        message: "the key __proto__ is not allowed",
        fix: "Remove it.",
      });
    }
    // `node-role.kubernetes.io/edge:` is a label with an empty value.
    const withEmptyText = (item: Tree): Tree =>
      item.value === null && itemShape.kind === "text" ? { value: "" } : item;
    // Sorted, so that the order in which keys were written changes nothing on a host.
    const entries = [...value].sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(
      entries.map(([key, item]) => [key, coerceTree(withEmptyText(item), itemShape, [...path, key], context)]),
    );
  }
  if (value === null) return null;
  const text = (tree.source ?? String(value)).trim();
  const ambiguity = checkAmbiguousValue(tree, text, shape);
  if (ambiguity) context.issues.push({ path, ...ambiguity });
  if (shape.kind === "any") return value;
  if (shape.kind === "text")
    return shape.localPath
      ? toAbsolutePath(text, tree.file === undefined ? context.baseDir : dirname(tree.file))
      : text;
  return coerceScalar(value, text, shape) ?? value;
}

function coerceScalar(value: Scalar, text: string, shape: Shape): unknown {
  const word = text.toLowerCase();
  const booleanValue = BOOLEAN_WORDS.true.includes(word)
    ? true
    : BOOLEAN_WORDS.false.includes(word)
      ? false
      : undefined;
  if (shape.kind === "boolean") return booleanValue;
  if (shape.kind === "number")
    return typeof value === "number" ? value : /^-?\d+$/.test(text) ? Number(text) : undefined;
  if (shape.kind !== "choice") return undefined;
  return shape.choices.find((choice) => String(choice).toLowerCase() === word || choice === booleanValue);
}

function selectUnionOption({ value, source }: Tree, options: Shape[]): Shape | undefined {
  if (Array.isArray(value)) return options.find(({ kind }) => kind === "list");
  if (value instanceof Map) {
    const mappings = options.filter(({ kind }) => kind === "object" || kind === "record");
    return mappings.find((option) => [...getFields(option).keys()].some((key) => value.has(key))) ?? mappings[0];
  }
  const exact = options.find((option) => coerceScalar(value, (source ?? String(value)).trim(), option) !== undefined);
  return exact ?? (typeof value === "boolean" ? undefined : options.find(({ kind }) => kind === "text"));
}

function coerceFields(entries: Map<string, Tree>, shape: Shape, path: Path, context: Context): object {
  const fields = getFields(shape);
  const result: Record<string, unknown> = {};
  for (const [key, tree] of entries) {
    const field = fields.get(key);
    if (field) {
      if (tree.value !== null) result[key] = coerceTree(tree, field, [...path, key], context);
    } else if (path.length > 0 || !(key.startsWith("x-") || key === "$schema")) {
      const issue = createUnknownKeyIssue(key, fields, path);
      if (context.issues.push(issue) > LIMITS.problems) throw createProblemCountError(issue.message);
    }
  }
  return result;
}

function createUnknownKeyIssue(key: string, fields: Map<string, Shape>, parent: Path): Issue {
  // In `{ password:hunter2 }` the value is part of the key, and must not be echoed.
  const [name = "", value] = key.split(/[:=]/, 2);
  const issue = { path: [...parent, name], message: `unknown field ${quoteValue(name)}` };
  if (value !== undefined) {
    return {
      ...issue,
      message: `${quoteValue(name)} is not separated from its value`,
      fix: "Put a colon and a space after the key.",
      uses: [issue.path],
    };
  }
  if (key.includes("\u00a0")) {
    const message = "the line contains no-break spaces, which YAML does not take as indentation";
    return {
      ...issue,
      message,
      fix: "They come from copying out of a web page; replace them with ordinary spaces.",
      uses: [parent],
    };
  }
  const section = [...fields].find(([, field]) => !field.secret && getFields(field).has(key))?.[0];
  const suggestion = findClosestName(key, fields.keys());
  if (suggestion) return { ...issue, fix: `Did you mean "${suggestion}"?`, uses: [[...parent, suggestion]] };
  if (section)
    return { ...issue, fix: `Did you mean to put it under "${section}"?`, uses: [[...parent, section, key]] };
  return { ...issue, fix: `The fields here are ${[...fields.keys()].join(", ")}.` };
}

/** A free-form value has no schema, so one that its consumer might parse differently is rejected. */
function checkAmbiguousValue({ value, unquoted }: Tree, text: string, shape: Shape): Omit<Issue, "path"> | undefined {
  if (text.includes("\ufffd")) return { message: "the value is not UTF-8 text", fix: "Save the file as UTF-8." };
  if (shape.kind !== "any") return undefined;
  if (unquoted && /^(yes|no|on|off)$/i.test(text)) {
    const fix = `Write ${BOOLEAN_WORDS.true.includes(text.toLowerCase())}, or "${text}" for text.`;
    return { message: `${text} is a boolean to some parsers and text to others`, fix };
  }
  if (typeof value !== "number") return undefined;
  if (/^0[0-7]+$/.test(text) && value > 7) {
    const fix = `Write 0o${text.slice(1)} for octal, ${value} for decimal, or "${text}" for text.`;
    return { message: `${text} is octal to some parsers and decimal to others`, fix };
  }
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return undefined;
  return { message: `${text.slice(0, 40)} cannot be passed on exactly`, fix: "Use a smaller number, or quote it." };
}

function toAbsolutePath(path: string, baseDir: string): string {
  if (path === "~" || path.startsWith("~/")) return resolve(homedir(), `.${path.slice(1)}`);
  return path === "" || path.startsWith("~") ? path : resolve(baseDir, path);
}
