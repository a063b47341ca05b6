import { describe, expect, it } from "vitest";
import { POLICY } from "../../../src/blueprint/plugins/mesh/policy-names.ts";
import { waitUntil } from "../support/cluster.ts";
import { enforcePolicies, waitForAgents } from "./barrier.ts";
import type { PolicyFixture } from "./fixture.ts";
import { buildEgressPolicy, buildIngressPolicy, buildPolicy, expectTraffic, selectPods } from "./shop.ts";

const buildBasePolicies = () => [
  buildIngressPolicy("web", { from: [selectPods("api"), selectPods("db")] }),
  buildEgressPolicy("cache"),
];
const BASE_VERDICTS = {
  open: ["shop/api shop/web 80", "shop/db shop/web 80", "node:a shop/web 80", "shop/web shop/cache 81/UDP"],
  closed: ["ops/monitor shop/web 80", "dev/api shop/web 80", "outside-100 shop/web 80", "shop/cache shop/api 80"],
};

export function testRecovery(fixture: () => PolicyFixture) {
  describe("when parts fail", () => {
    const waitForBaseVerdicts = () =>
      waitUntil("the rules to be back", () => expectTraffic(fixture(), BASE_VERDICTS), 30);
    const allClosed = {
      closed: [...BASE_VERDICTS.open, ...BASE_VERDICTS.closed, "shop/web outside-100 80", "shop/web node:a 80"],
    };

    it("isolates pods when nftables is flushed, until the saved rules are loaded, with no agent", async () => {
      await enforcePolicies(fixture(), buildBasePolicies());
      const a = fixture().node("a");
      // In the middle of a change the agent has no saved rules, and leaves a flushed host's pods isolated.
      await waitUntil("the agent to stop between changes", async () => {
        await a.stopAgent();
        await a.run(["test", "-e", POLICY.ruleset]).catch(async (error) => {
          a.startAgent();
          await waitForAgents(fixture());
          throw error;
        });
      });
      try {
        await expectTraffic(fixture(), BASE_VERDICTS);
        await a.run(["nft", "flush ruleset"]);
        await expectTraffic(fixture(), allClosed);
        await a.run(["nft", "--file", POLICY.ruleset]);
        await waitForBaseVerdicts();
      } finally {
        a.startAgent();
      }
    });

    it("repairs tables that were deleted, emptied, or replaced by an old copy", async () => {
      await enforcePolicies(fixture(), []);
      const [a, b] = [fixture().node("a"), fixture().node("b")];
      await Promise.all([a, b].map((node) => node.run(["cp", POLICY.ruleset, "/old.nft"])));
      await enforcePolicies(fixture(), buildBasePolicies());
      await Promise.all([a, b].map((node) => node.run(["nft", "--file", "/old.nft"])));
      await waitForBaseVerdicts();
      await Promise.all([
        a.run(["nft", `flush table ${POLICY.table}`]),
        b.run(["nft", `delete table ${POLICY.portTable}`]),
      ]);
      await expectTraffic(fixture(), { closed: BASE_VERDICTS.closed });
      await waitForBaseVerdicts();
    });

    it("holds while the API is down, even through a flush and a new agent, and then catches up", async () => {
      await enforcePolicies(fixture(), buildBasePolicies());
      await fixture().api.crash();
      try {
        await expectTraffic(fixture(), BASE_VERDICTS);
        await fixture().node("a").stopAgent();
        await fixture().node("a").run(["nft", "flush ruleset"]);
        fixture().node("a").startAgent();
        await waitForBaseVerdicts();
      } finally {
        await fixture().api.restart();
      }
      await enforcePolicies(fixture(), [buildPolicy(undefined, {})]);
      await expectTraffic(fixture(), {
        open: ["shop/cache dev/api 80"],
        closed: ["shop/api shop/web 80", "shop/web shop/db 80"],
      });
    });

    it("lists again when its watch has expired", async () => {
      await enforcePolicies(fixture(), buildBasePolicies());
      const b = fixture().node("b");
      b.log = "";
      // The watches end gracefully, so the agent resumes them, at a version that the new server no longer has.
      b.agent?.kill("SIGSTOP");
      await fixture().namespace("later");
      await fixture().api.shutDown();
      await fixture().api.restart();
      await fixture().setPolicies([buildIngressPolicy("db")]);
      b.agent?.kill("SIGCONT");
      await waitForAgents(fixture());
      expect(b.log).toMatch(/networkpolicies: too old resource version/);
      await expectTraffic(fixture(), {
        open: ["dev/api shop/web 80", "shop/cache shop/api 80"],
        closed: ["shop/cache shop/db 80"],
      });
    });
  });
}
