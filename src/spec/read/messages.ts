import type * as z from "zod";
import { type Issue, type Path, quoteValue } from "../problem.ts";
import { getTypeName, listShapesOnPath, type Shape } from "../shape.ts";
import { findClosestName } from "../suggest.ts";

export const REQUIRED = "this field is required";

/** Converts a zod issue to the terms of cluster.yaml. */
export function toIssues(issue: z.core.$ZodIssue, root: Shape, parent: Path = []): Issue[] {
  const path = [...parent, ...(issue.path as Path)];
  if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => toIssues(inner, root, path));
  if (issue.code === "invalid_union") {
    const isOtherType = (inner: z.core.$ZodIssue): boolean =>
      inner.path.length === 0 && (inner.code === "invalid_type" || inner.code === "invalid_value");
    const intended = issue.errors.find((errors) => !errors.some(isOtherType));
    if (intended) return intended.flatMap((inner) => toIssues(inner, root, path));
  }
  const shapes = [root, ...listShapesOnPath(root, path)];
  const example = shapes.findLast((shape) => shape.example !== undefined)?.example;
  const fix =
    example === undefined ? "`hawser init` writes a starter file." : `For example: ${JSON.stringify(example)}`;
  return [{ path, fix, ...describeZodIssue(issue, shapes.at(-1) ?? root) }];
}

function describeZodIssue(issue: z.core.$ZodIssue, shape: Shape): { message: string; fix?: string } {
  const { input } = issue;
  if (issue.code === "custom")
    return { message: issue.message, ...(issue.params?.fix ? { fix: issue.params.fix } : {}) };
  if (input === undefined) return { message: REQUIRED };
  if (issue.code === "too_small" && Array.isArray(input)) {
    return { message: input.length === 0 ? "the list is empty" : `the list needs at least ${issue.minimum} entries` };
  }
  if (issue.code === "too_big" && Array.isArray(input)) {
    return { message: `the list has ${input.length} entries`, fix: `Give at most ${issue.maximum}.` };
  }
  if (issue.code === "invalid_format") return { message: `${quoteValue(input)} is not valid: ${issue.message}` };
  const message = `expected ${getTypeName(shape)}, found ${describeInput(input, shape)}`;
  if (shape.kind === "choice" && typeof input === "string" && input.includes(",")) {
    return { message, fix: "Give one value here; where several are allowed, write a list: [a, b]." };
  }
  const suggestion =
    shape.kind === "choice" && typeof input === "string" && findClosestName(input, shape.choices.map(String));
  return suggestion ? { message, fix: `Did you mean "${suggestion}"?` } : { message };
}

function describeInput(input: unknown, shape: Shape): string {
  if (input === null) return "nothing";
  if (typeof input === "object") return Array.isArray(input) ? "a list" : "a mapping";
  // Text in place of a whole section may be anything, such as the content of the wrong file.
  return shape.kind === "object" || shape.kind === "record" ? "a single value" : quoteValue(input);
}

/** Any issue at or below a secret field gets one fixed message that omits the value. */
export function withoutSecrets(issue: Issue, root: Shape): Issue {
  const index = listShapesOnPath(root, issue.path).findIndex((shape) => shape.secret);
  if (index < 0) return issue;
  return {
    path: issue.path.slice(0, index + 1),
    message: "a secret is not written in this file; say where to find it",
    fix: "Write either { env: VARIABLE_NAME } or { file: PATH }.",
  };
}
