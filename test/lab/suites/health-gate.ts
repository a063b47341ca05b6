import { describe, it } from "vitest";
import { BAD_SETTINGS, expectRollback } from "../support/bad-settings.ts";
import type { TestCluster } from "../support/cluster.ts";

/** `test/slow/health-gate.test.ts` applies every bad setting, under load. */
export function testHealthGate(cluster: TestCluster) {
  describe("the health gate rolls back", () => {
    it.each([
      ["a setting that the CRI plugin rejects", {}],
      // The old API server needs its audit and admission files back.
      ["another token audience", { profile: "default" }],
    ])("%s, with %j", async (name, otherChanges) => {
      const { change, cause } = BAD_SETTINGS[name];
      await expectRollback(cluster, { change: { ...change, ...otherChanges }, cause });
      await cluster.up();
    });
  });
}
