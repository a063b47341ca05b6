import { expect, it } from "vitest";
import type { Spec } from "../spec/index.ts";
import { UsageError } from "../util/errors.ts";
import { restore } from "./restore.ts";

it.each(["missing.tar", "package.json"])("reports %s as an invalid input, before it uses the spec", async (archive) => {
  const error = await restore({} as Spec, { archive }).catch((error) => error);
  expect(error).toBeInstanceOf(UsageError);
  expect(error).toMatchObject({ code: "usage", message: expect.stringContaining("is not a complete backup") });
});
