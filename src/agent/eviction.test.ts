import { expect, it } from "vitest";
import { isThresholdMet } from "./eviction.ts";

it.each([
  ["30%", true],
  ["20%", false],
  ["100%", false],
  ["1Gi", true],
  ["1G", false],
  ["500Mi", false],
  ["invalid", false],
])("with 1,000,000,000 of 4,000,000,000 bytes available, %s is met: %s", (quantity, isMet) => {
  expect(isThresholdMet(quantity, { available: 1e9, capacity: 4e9 })).toBe(isMet);
});
