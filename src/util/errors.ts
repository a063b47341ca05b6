/** Stable: scripts branch on these. docs/exit-codes.md describes each. */
export const ERROR_CODES = [
  "usage",
  "invalid-spec",
  "confirmation-required",
  "cancelled",
  "interrupted",
  "host-unreachable",
  "ssh-failed",
  "host-operation-failed",
  "cluster-not-found",
  "cluster-locked",
  "no-majority",
  "precondition-failed",
  "network-check-failed",
  "node-update-failed",
  "timeout",
  "download-failed",
  "kubernetes-api",
  "aws-api",
  "command-failed",
  "failed",
  "internal",
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

/** One failure, as `--json` prints it. */
export interface ErrorDetail {
  code: ErrorCode;
  message: string;
  fix?: string;
}

export interface ErrorOptions {
  fix?: string;
  cause?: unknown;
  code?: ErrorCode;
  /** The separate failures, if `message` lists several. */
  details?: ErrorDetail[];
}

/** An error that the user must act on: `message` states the subject and failure, and `fix` the next action. */
export class HawserError extends Error {
  protected static readonly defaultCode: ErrorCode = "failed";
  readonly fix: string | undefined;
  code: ErrorCode;
  readonly details: ErrorDetail[] | undefined;

  constructor(message: string, options: ErrorOptions = {}) {
    super(message, { cause: options.cause });
    this.name = "HawserError";
    this.fix = options.fix;
    this.code = options.code ?? new.target.defaultCode;
    this.details = options.details;
  }
}

/** A wrong call or an invalid input file. The command exits with 2. */
export class UsageError extends HawserError {
  protected static override readonly defaultCode: ErrorCode = "usage";
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Each failure that `error` stands for. */
export function listErrorDetails(error: unknown): ErrorDetail[] {
  if (error instanceof HawserError)
    return error.details ?? [{ code: error.code, message: error.message, fix: error.fix }];
  // A failed system call, such as a write to a full disk, is not a bug.
  return [
    { code: error instanceof Error && "syscall" in error ? "failed" : "internal", message: getErrorMessage(error) },
  ];
}

/** Sets the code of `error`, unless it already has a specific one. */
export function withDefaultCode(code: ErrorCode, error: unknown): unknown {
  if (!(error instanceof HawserError)) return error;
  for (const detail of [error, ...(error.details ?? [])]) if (detail.code === "failed") detail.code = code;
  return error;
}

/** Prefixes the error's message with `context` (a host, a step) and retains its `fix` and `code`. */
export function withErrorContext(context: string, error: unknown): HawserError {
  const { fix, code, details } = error instanceof HawserError ? error : ({} as Partial<HawserError>);
  return new HawserError(`${context}: ${getErrorMessage(error)}`, {
    fix,
    code,
    details: details?.map((detail) => ({ ...detail, message: `${context}: ${detail.message}` })),
    cause: error,
  });
}

/** One error that lists every failure, each with its own fix. Its code is that of the first. */
export function combineErrors(errors: readonly unknown[]): unknown {
  if (errors.length === 1) return errors[0];
  const distinctErrors = new Map(errors.map((error) => [formatError(error), error]));
  const details = [...distinctErrors.values()].flatMap(listErrorDetails);
  return new HawserError([...distinctErrors.keys()].join("\n"), { code: details[0]?.code, details, cause: errors });
}

export function formatError(error: unknown): string {
  const fix = error instanceof HawserError ? error.fix : undefined;
  return fix ? `${getErrorMessage(error)}\n  ${fix}` : getErrorMessage(error);
}
