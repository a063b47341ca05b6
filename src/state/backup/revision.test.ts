import { expect, it } from "vitest";
import { computeRevisionBump } from "./revision.ts";

const NOON = Date.parse("2027-01-01T12:00:00Z");
const getRestoredRevision = (revision, at) => revision + computeRevisionBump(revision, at);

it("exceeds the revision of a busy cluster when the same backup is restored again", () => {
  expect(getRestoredRevision(900, NOON + 10_000)).toBeGreaterThan(getRestoredRevision(900, NOON) + 1_000_000);
});

it("exceeds the revision of a newer backup that was restored before an older one", () => {
  const newer = getRestoredRevision(900, NOON) + 5000;
  expect(getRestoredRevision(900, NOON + 120_000)).toBeGreaterThan(
    getRestoredRevision(newer, NOON + 60_000) + 1_000_000,
  );
});

it("still raises the revision when the clock is behind", () => {
  const revision = getRestoredRevision(900, NOON);
  expect(getRestoredRevision(revision, 0)).toBeGreaterThan(revision + 1_000_000);
});

it("stays exact in JSON for two centuries", () => {
  expect(Number.isSafeInteger(getRestoredRevision(900, Date.parse("2227-01-01")))).toBe(true);
});
