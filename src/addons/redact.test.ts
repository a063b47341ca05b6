import { expect, it } from "vitest";
import { redactValues } from "./redact.ts";

it.each([
  ['password: "*s3cret!x"', "yaml: unknown anchor 's3cret' referenced", "yaml: unknown anchor '(hidden)' referenced"],
  ["password: *s3cret", "unknown anchor 's3cret'", "unknown anchor '(hidden)'"],
  ["database: { password: [12345678] }", "database.password: got 12345678", "database.password: got (hidden)"],
])("redacts the value of %s, and not its key", (file, message, expected) => {
  expect(redactValues(message, [file])).toBe(expected);
});
