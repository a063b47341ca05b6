import { UsageError } from "../../util/errors.ts";
import { LIMITS } from "../limits.ts";
import { formatPath, type Path } from "../problem.ts";

export type Scalar = string | number | boolean | null;

/** The input as written. Text and objects are both converted to this, so that later stages treat them alike. */
export interface Tree {
  value: Scalar | Tree[] | Map<string, Tree>;
  /** How a scalar was spelled: `1.30` and `0640` lose information as numbers. */
  source?: string;
  unquoted?: boolean;
  /** Such as `!vault`. */
  tag?: string;
  line?: number;
  /** Set where several files were merged. */
  file?: string;
}

/** Input from which no field can be parsed. */
export class UnreadableError extends UsageError {
  readonly line: number | undefined;

  constructor(message: string, fix: string, line?: number) {
    super(message, { fix });
    this.line = line;
  }
}

export function createSizeError(): UnreadableError {
  return new UnreadableError(
    `the file is larger than ${LIMITS.bytes / 2 ** 20} MiB`,
    "Check that it is the right file.",
  );
}

export function createDepthError(line?: number): UnreadableError {
  const message = `values are nested more than ${LIMITS.depth} levels deep`;
  return new UnreadableError(message, "Look for unclosed brackets, or a value that contains itself.", line);
}

export function createValueCountError(line?: number): UnreadableError {
  const message = `the input contains more than ${LIMITS.values} values or ${LIMITS.bytes / 2 ** 20} MiB once aliases are expanded`;
  return new UnreadableError(message, "Look for aliases that repeat other aliases.", line);
}

export function createProblemCountError(example: string): UnreadableError {
  const message = `there are more than ${LIMITS.problems} problems, such as: ${example}`;
  return new UnreadableError(message, "Check that it is the right file.");
}

export function objectToTree(input: object): Tree {
  let [values, characters] = [0, 0];
  const convertValue = (value: unknown, path: Path): Tree => {
    if (path.length > LIMITS.depth) throw createDepthError();
    characters += typeof value === "string" ? value.length : 0;
    if (++values > LIMITS.values || characters > LIMITS.bytes) throw createValueCountError();
    if (value === null || value === undefined) return { value: null };
    if (typeof value === "string" || typeof value === "number" || typeof value === "boolean") return { value };
    if (Array.isArray(value))
      return { value: Array.from(value, (item, index) => convertValue(item, [...path, index])) };
    if (Object.prototype.toString.call(value) !== "[object Object]") {
      throw new UnreadableError(
        `${formatPath(path) || "the input"} is not plain data`,
        "Pass only what JSON can hold.",
      );
    }
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return { value: new Map(entries.map(([key, item]) => [key, convertValue(item, [...path, key])])) };
  };
  return convertValue(input, []);
}

/** The value at a path, or its nearest ancestor in `tree`. */
export function findNearest(tree: Tree, [key, ...rest]: Path): Tree {
  if (key === undefined) return tree;
  const { value } = tree;
  // A single value is accepted as a one-item list.
  if (typeof key === "number" && !Array.isArray(value)) return findNearest(tree, rest);
  const child = value instanceof Map ? value.get(String(key)) : Array.isArray(value) ? value[Number(key)] : undefined;
  return child ? findNearest(child, rest) : tree;
}

/** The key of `tree`, if it has the form of a secret reference. */
export function findReferenceKey({ value }: Tree): string | undefined {
  if (!(value instanceof Map) || value.size !== 1) return undefined;
  return ["env", "file"].find((key) => typeof value.get(key)?.value === "string");
}
