import { UsageError } from "../util/errors.ts";

export interface Problem {
  severity: "error" | "warning";
  /** Such as `nodes[2].address`; empty for the file as a whole. */
  path: string;
  file?: string;
  /** One-based. Null when the input was an object. */
  line: number | null;
  message: string;
  fix?: string;
}

export type Path = readonly (string | number)[];

/** A problem whose line number is not resolved yet. */
export interface Issue {
  path: Path;
  message: string;
  fix?: string;
  severity?: "warning";
  /** Other fields that the issue depends on. The issue is dropped if one of them is invalid. */
  uses?: readonly Path[];
}

export class InvalidSpecError extends UsageError {
  readonly problems: Problem[];

  constructor(problems: Problem[]) {
    const code = "invalid-spec" as const;
    const details = problems
      .filter(({ severity }) => severity === "error")
      .map(({ fix, ...problem }) => ({ code, message: formatProblem(problem), fix }));
    super(problems.map(formatProblem).join("\n"), { code, details });
    this.name = "InvalidSpecError";
    this.problems = problems;
  }
}

export function formatProblem({ file, line, severity, path, message, fix }: Problem): string {
  const location = file === undefined ? line && `line ${line}` : [file, line].filter(Boolean).join(":");
  return [location, severity, path, message].filter(Boolean).join(": ") + (fix ? `\n  ${fix}` : "");
}

export function formatPath(path: Path): string {
  const formatSegment = (key: string | number): string => {
    if (typeof key === "number") return `[${key}]`;
    return /^[\w-]{1,80}$/.test(key) ? `.${key}` : `[${quoteValue(key)}]`;
  };
  return path.map(formatSegment).join("").replace(/^\./, "");
}

/** Formats `value` for a message: truncated, with non-printable characters escaped and credentials redacted. */
export function quoteValue(value: unknown): string {
  if (typeof value !== "string") return String(value);
  if (value.includes("PRIVATE KEY")) return "a private key";
  const atIndex = value.lastIndexOf("@");
  const redacted = atIndex > 0 && value.slice(0, atIndex).includes(":") ? `***${value.slice(atIndex)}` : value;
  const truncated = redacted.length > 80 ? `${redacted.slice(0, 77)}...` : redacted;
  return JSON.stringify(truncated).replace(
    /[^ -~]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Aborts the parsing of one value. */
export function rejectValue(message: string, fix: string): never {
  throw new UsageError(message, { fix });
}
