import { expect, it } from "vitest";
import { isRecovering } from "./recovery.ts";

const toTimestamp = (seconds: number) => new Date(seconds * 1000).toISOString();
const buildLease = (leaseTransitions: number, acquired: number, renewed: number) => ({
  leaseTransitions,
  acquireTime: toTimestamp(acquired),
  renewTime: toTimestamp(renewed),
});

it.each([
  ["a lease that has just changed holder", buildLease(1, 990, 1008), true],
  ["a lease that is not renewed", buildLease(0, 0, 1000), true],
  ["a lease that changed holder long ago", buildLease(3, 800, 1008), false],
  ["a new cluster's first lease", buildLease(0, 990, 1008), false],
  ["a lease that may not be read", undefined, false],
])("isRecovering with %s", (_, current, expected) => {
  expect(isRecovering(buildLease(0, 0, 1000), current)).toBe(expected);
});
