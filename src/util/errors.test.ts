import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { EXIT } from "../cli/exit.ts";
import { UnreachableError } from "../ssh/errors.ts";
import {
  combineErrors,
  ERROR_CODES,
  HawserError,
  listErrorDetails,
  withDefaultCode,
  withErrorContext,
} from "./errors.ts";

test("combined errors keep their own code and fix, and each gets the context", () => {
  const errors = [new UnreachableError("a", { fix: "Start it." }), new HawserError("b"), new TypeError("c")];
  const error = withErrorContext("cp-1", withDefaultCode("precondition-failed", combineErrors(errors)));
  expect(listErrorDetails(error)).toEqual([
    { code: "host-unreachable", message: "cp-1: a", fix: "Start it." },
    { code: "precondition-failed", message: "cp-1: b" },
    { code: "internal", message: "cp-1: c" },
  ]);
});

test("the docs have a row for each exit code and error code, and no other", () => {
  const firstCells = readFileSync("docs/exit-codes.md", "utf8").matchAll(/^\| `?(\d|[a-z][a-z-]+)`? +\|/gm);
  expect([...firstCells].map(([, cell]) => cell)).toEqual([...Object.values(EXIT).map(String), ...ERROR_CODES]);
});
