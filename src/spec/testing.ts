import { validate } from "../blueprint/validate.ts";
import type { Problem } from "./index.ts";

export const CONTROL_PLANE = { name: "cp-1", address: "198.51.100.11", roles: ["control-plane", "worker"] };

/** The smallest valid cluster, with some sections replaced. */
export function buildClusterInput(sections: object = {}): Record<string, unknown> {
  return { name: "test", nodes: [CONTROL_PLANE], ...sections };
}

/** Each problem on one line, for tests that assert on user-visible text. */
export function listProblems(input: string | object): string[] {
  const formatLine = ({ severity, path, message, fix }: Problem): string =>
    `${severity === "warning" ? "warning " : ""}${path}: ${message}. ${fix}`;
  return validate(input).problems.map(formatLine);
}
