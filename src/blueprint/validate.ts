import { dirname, resolve } from "node:path";
import { type Defaults, getOmittedFields, markDefaults } from "../spec/defaults.ts";
import { formatPath, InvalidSpecError, type Issue, type Problem } from "../spec/problem.ts";
import { coerceTree } from "../spec/read/coerce.ts";
import { markFile, mergeTrees } from "../spec/read/merge.ts";
import { REQUIRED, toIssues, withoutSecrets } from "../spec/read/messages.ts";
import { createIndependenceFilter, replaceInvalidValues } from "../spec/read/recover.ts";
import { findNearest, objectToTree, type Tree, UnreadableError } from "../spec/read/tree.ts";
import { parseYamlTree } from "../spec/read/yaml.ts";
import { RULES } from "../spec/rules/index.ts";
import type { Rule } from "../spec/rules/rule.ts";
import { clusterSchema, completeSpec, type Spec } from "../spec/schema.ts";
import { getShape } from "../spec/shape.ts";
import { getPlugin } from "./plugins/index.ts";
import { portRules } from "./port-rules.ts";

/** Validation is in this layer because it needs the plugins' rules and flows. */
const ALL_RULES: Rule[] = [...RULES, (spec) => getPlugin(spec).validate?.(spec) ?? [], ...portRules];

export interface ValidateOptions {
  /** Names the input in problems. */
  file?: string;
  /** The base of relative paths. Defaults to the directory of `file`, else the working directory. */
  baseDir?: string;
}

export type Validation =
  { ok: true; problems: Problem[]; spec: Spec } | { ok: false; problems: Problem[]; spec?: undefined };

/** Finds every problem in YAML or JSON text, or in an object. Reads no file and opens no connection. */
export function validate(input: string | object, { file, baseDir }: ValidateOptions = {}): Validation {
  return validateTree(
    () => (typeof input === "string" ? parseYamlTree(input) : { tree: objectToTree(input), issues: [] }),
    file,
    baseDir,
  );
}

/** Like `validate`, with later `inputs` merged into earlier ones. */
export function validateMerged(inputs: { text: string; file: string }[]): Validation {
  const trees: Tree[] = [];
  const problems: Problem[] = [];
  for (const { text, file } of inputs) {
    try {
      const { tree, issues } = parseYamlTree(text);
      if (!(tree.value instanceof Map))
        throw new UnreadableError("the file is not a mapping", "Check that it is the right file.", tree.line);
      trees.push(markFile(tree, file));
      problems.push(...issues.map((issue) => toProblem(issue, findNearest(tree, issue.path).line, file)));
    } catch (error) {
      if (!(error instanceof UnreadableError)) throw error;
      problems.push(...toUnreadableValidation(error, file).problems);
    }
  }
  if (problems.length > 0) return { ok: false, problems };
  const tree = trees.reduce((earlier, later) => mergeTrees(earlier, later, getShape(clusterSchema)));
  return validateTree(() => ({ tree, issues: [] }), tree.file);
}

function validateTree(readTree: () => { tree: Tree; issues: Issue[] }, file?: string, baseDir?: string): Validation {
  try {
    const { tree, issues } = readTree();
    const checked = checkTree(tree, issues, resolve(baseDir ?? dirname(file ?? "")));
    const located = checked.issues.map((issue) => {
      const nearest = findNearest(tree, issue.path);
      return toProblem(issue, nearest.line, nearest.file ?? file);
    });
    const problems = [...new Map(located.map((problem) => [JSON.stringify(problem), problem])).values()];
    problems.sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
    const ok = problems.every(({ severity }) => severity === "warning");
    return ok && checked.spec ? { ok, problems, spec: checked.spec } : { ok: false, problems };
  } catch (error) {
    if (error instanceof UnreadableError) return toUnreadableValidation(error, file);
    throw error;
  }
}

export function toUnreadableValidation({ message, fix, line }: UnreadableError, file: string | undefined): Validation {
  return { ok: false, problems: [toProblem({ path: [], message, fix }, line, file)] };
}

/** Like `validate`, but throws `InvalidSpecError` and drops warnings. */
export function parseSpec(input: string | object, options?: ValidateOptions): Spec {
  return requireValidSpec(validate(input, options));
}

export function requireValidSpec(result: Validation): Spec {
  if (!result.ok) throw new InvalidSpecError(result.problems);
  return result.spec;
}

function checkTree(tree: Tree, parseIssues: Issue[], baseDir: string): { issues: Issue[]; spec?: Spec } {
  const root = getShape(clusterSchema);
  const coercionIssues = [...parseIssues];
  const input = coerceTree(tree, root, [], { baseDir, issues: coercionIssues });
  // Compiling a parser costs more than it saves on one file.
  const parseInput = (): ReturnType<typeof clusterSchema.safeParse> =>
    clusterSchema.safeParse(input, { reportInput: true, jitless: true });
  const firstResult = parseInput();
  const redactIssue = (issue: Issue): Issue => withoutSecrets(issue, root);
  const schemaIssues = (firstResult.error?.issues ?? []).flatMap((issue) => toIssues(issue, root)).map(redactIssue);

  // A field whose key is misspelled is not also reported as missing.
  const misspelledPaths = coercionIssues.flatMap(({ uses = [] }) => uses);
  const isIndependent = createIndependenceFilter(misspelledPaths);
  const issues = [
    ...coercionIssues.map(redactIssue),
    ...schemaIssues.filter((issue) => issue.message !== REQUIRED || isIndependent(issue)),
  ];

  const replacedPaths = replaceInvalidValues(input, schemaIssues, root);
  const parsed = firstResult.data ?? parseInput().data;
  if (!parsed) return { issues };
  const spec = markDefaults(completeSpec(parsed), input);
  const ruleIssues = ALL_RULES.flatMap((rule) => [...rule(spec)]).filter(
    createIndependenceFilter([...replacedPaths, ...misspelledPaths]),
  );
  const omittedFields = getOmittedFields(spec);
  return { issues: [...issues, ...ruleIssues.map((issue) => withDefaultNotice(issue, omittedFields))], spec };
}

/** Otherwise an error would blame a value that the file does not contain. */
function withDefaultNotice(issue: Issue, omittedFields: Defaults): Issue {
  const field = formatPath(issue.path).replace(/\[\d+\]$/, "");
  if (issue.severity === "warning" || !(field in omittedFields)) return issue;
  return { ...issue, message: `${issue.message} (${field} is not set, so this is its default)` };
}

function toProblem({ severity, path, message, fix }: Issue, line: number | undefined, file?: string): Problem {
  return {
    severity: severity ?? "error",
    path: formatPath(path),
    ...(file ? { file } : {}),
    line: line ?? null,
    message,
    fix,
  };
}
