import { afterEach, expect, test, vi } from "vitest";
import { UsageError } from "../util/errors.ts";
import { createInterruptSignal } from "./interrupt.ts";
import { requireConfirmation } from "./prompt.ts";

afterEach(() => vi.restoreAllMocks());

test("without a terminal, only --yes confirms", async () => {
  await expect(requireConfirmation("Go on?", {})).rejects.toThrow(UsageError);
  await expect(requireConfirmation("Go on?", { yes: true })).resolves.toBeUndefined();
});

test("the first signal aborts and removes the handlers, so a second terminates the process", () => {
  vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const before = process.listeners("SIGINT");
  const signal = createInterruptSignal();
  process.listeners("SIGTERM").at(-1)("SIGTERM");
  expect(signal.reason.message).toBe("Interrupted.");
  expect(process.listeners("SIGINT")).toEqual(before);
});
