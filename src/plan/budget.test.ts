import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { computeBudget, countSpareEtcdMembers } from "./budget.ts";

const SEEDED_OPTIONS = { seed: 7, numRuns: 500 };
const listWorkerNames = (count) => Array.from({ length: count }, (_, index) => `w-${index + 1}`);
const computeWorkerBudget = (setting, total, down) =>
  computeBudget({ maxUnavailableWorkers: setting }, "worker", total, listWorkerNames(down));

describe("a budget", () => {
  it.each([
    ["10%", 3, 0, 1, 1],
    ["10%", 19, 0, 1, 1],
    ["10%", 20, 1, 2, 1],
    ["29%", 100, 0, 29, 29],
    ["50%", 5, 2, 2, 0],
    ["100%", 4, 1, 4, 3],
    [2, 10, 3, 2, 0],
  ])("of %s of %i nodes, with %i down, allows %i with %i remaining", (setting, total, down, allowed, spare) => {
    expect(computeWorkerBudget(setting, total, down)).toMatchObject({ allowed, spare });
  });

  it("explains its calculation", () => {
    expect(computeWorkerBudget("25%", 9, 2).explanation).toBe(
      "upgrade.maxUnavailableWorkers=25% allows 2 of 9 to be unavailable; 2 already are (w-1, w-2)",
    );
  });

  it("is the largest count within its percentage, and at least 1", async () => {
    await fc.assert(
      fc.property(fc.integer({ min: 1, max: 100 }), fc.nat(5000), (percent, total) => {
        const { allowed } = computeWorkerBudget(`${percent}%`, total, 0);
        expect(allowed === 1 || allowed * 100 <= total * percent).toBe(true);
        expect((allowed + 1) * 100).toBeGreaterThan(total * percent);
      }),
      SEEDED_OPTIONS,
    );
  });
});

it("countSpareEtcdMembers preserves the quorum whenever one more member can stop", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: 3, max: 9 }), fc.nat(3), (members, down) => {
      fc.pre((members - down - 1) * 2 > members);
      expect((members - down - countSpareEtcdMembers(members, down)) * 2).toBeGreaterThan(members);
    }),
    SEEDED_OPTIONS,
  );
});
