import type { Issue, Path } from "../problem.ts";
import { listShapesOnPath, type Shape } from "../shape.ts";

/**
 * Replaces each rejected value of `input`, in place, with its default or example, so that the rules can still check the
 * rest of the file. Returns the paths that were replaced.
 */
export function replaceInvalidValues(input: unknown, issues: Issue[], root: Shape): Path[] {
  return issues.map(({ path }) => {
    const shapes = listShapesOnPath(root, path);
    const index = shapes.findLastIndex((shape) => shape.example !== undefined || shape.kind === "object");
    const [shape, key] = [shapes[index], path[index]];
    const parent = path.slice(0, index).reduce(getChild, input);
    if (shape && key !== undefined && typeof parent === "object" && parent !== null) {
      const example = shape.example ?? getChild(shapes[index - 1]?.example, 0);
      if (shape.required) Reflect.set(parent, key, structuredClone(example));
      else Reflect.deleteProperty(parent, key);
    }
    return path.slice(0, index + 1);
  });
}

function getChild(value: unknown, key: string | number): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}

/** Returns a predicate for issues that do not depend on the placeholder values at `invalidPaths`. */
export function createIndependenceFilter(invalidPaths: Path[]): (issue: Issue) => boolean {
  const listPrefixes = (path: Path): string[] => path.map((_, index) => path.slice(0, index + 1).join("\n"));
  const exactPaths = new Set(invalidPaths.map((path) => path.join("\n")));
  const ancestors = new Set(invalidPaths.flatMap(listPrefixes));
  const isInside = (path: Path): boolean => listPrefixes(path).some((prefix) => exactPaths.has(prefix));
  return ({ path, uses = [] }) =>
    !isInside(path) && !uses.some((used) => isInside(used) || ancestors.has(used.join("\n")));
}
