import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { withCache } from "../../src/lab/cache.ts";

it("builds once for callers that ask at the same time, and again after a failure", async () => {
  const recipe = randomUUID();
  await expect(withCache("test", recipe, () => Promise.reject(new Error("no network")))).rejects.toThrow("no network");
  const build = vi.fn(async () => {});
  const [first, second] = await Promise.all([withCache("test", recipe, build), withCache("test", recipe, build)]);
  onTestFinished(() => rm(first, { recursive: true }));
  expect(second).toBe(first);
  expect(build).toHaveBeenCalledOnce();
});
