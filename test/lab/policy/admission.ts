import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { waitUntil } from "../support/cluster.ts";
import { enforcePolicies, waitForAgents } from "./barrier.ts";
import { getPodPath, type Host, type PolicyFixture } from "./fixture.ts";
import { buildIngressPolicy, expectTraffic, FAMILIES, selectPods } from "./shop.ts";

export function testAdmission(fixture: () => PolicyFixture) {
  describe("new pods and reused addresses", () => {
    it("lets nothing in while an isolated pod starts", async () => {
      const addresses = ["10.244.0.50", "fd00:244::50"];
      await enforcePolicies(fixture(), []);
      for (const host of ["ops/monitor", "dev/api", "outside-100"]) {
        for (const address of addresses) await fixture().prober.call("flood", { host, address, port: 9 });
      }
      // As from one file of manifests: nothing waits for the agents to learn of the policy.
      await fixture().setPolicies([buildIngressPolicy("new", { from: [selectPods("api")] })]);
      const pod = await fixture().addPod("shop/new", { node: "a", labels: { app: "new" }, addresses });
      await expectTraffic(fixture(), {
        open: ["shop/new shop/api 80", "shop/new outside-100 80", "shop/new dev/api 80"],
      });
      await fixture().prober.call("heard");
      expect(countNoPortDatagrams(pod)).toBe(0);
      for (const address of addresses)
        await fixture().prober.call("send", { host: "shop/api", address, port: 9, payload: "" });
      await waitUntil("the count to show allowed datagrams", async () => expect(countNoPortDatagrams(pod)).toBe(2), 5);
      await fixture().removePod("shop/new");
    });

    it("is admitted by another node before the kubelet reports its address, and only if a policy names it", async () => {
      await enforcePolicies(fixture(), [buildIngressPolicy("db", { from: [selectPods("early")] })]);
      for (const app of ["early", "unnamed"])
        await fixture().addPod(`shop/${app}`, { node: "a", labels: { app }, reportsStatus: false });
      await waitForAgents(fixture());
      await expectTraffic(fixture(), { open: ["shop/early shop/db 80"], closed: ["shop/unnamed shop/db 80"] });
      for (const app of ["early", "unnamed"]) await fixture().removePod(`shop/${app}`);
    });

    it("follows a change of labels", async () => {
      await enforcePolicies(fixture(), [
        buildIngressPolicy("web", { from: [{ podSelector: { matchLabels: { trusted: "yes" } } }] }),
      ]);
      for (const trusted of ["yes", null]) {
        await fixture().api.kube.patch(getPodPath("shop/db"), { metadata: { labels: { trusted } } });
        await waitForAgents(fixture());
        await expectTraffic(fixture(), { [trusted ? "open" : "closed"]: ["shop/db shop/web 80"] });
      }
    });

    for (const stopped of [undefined, "a", "b"]) {
      it(`allows a reused address nothing, ${stopped ? `with the agent of ${stopped} down` : "while the API still shows its last holder"}`, async () => {
        await enforcePolicies(
          fixture(),
          ["web", "db"].map((name) => buildIngressPolicy(name, { from: [selectPods("trusted")] })),
        );
        const { addresses } = await fixture().addPod("shop/old", { node: "b", labels: { app: "trusted" } });
        await waitForAgents(fixture());
        const targets = ["shop/web", "shop/db"];
        // The same ports both times, so that the new pod's packets look like the old one's tracked connections.
        const probeFrom = (host: string, idleTimeoutSeconds?: number) =>
          fixture().prober.probe(
            targets.flatMap((to, index) =>
              FAMILIES.map((family) => {
                const address = fixture().address(to, family);
                return { host, address, protocol: "UDP", port: 80, sourcePort: 5000 + 10 * index + family };
              }),
            ),
            idleTimeoutSeconds,
          );
        expect((await probeFrom("shop/old", 0.5)).map(({ responded }) => responded)).toEqual([true, true, true, true]);

        if (stopped) await fixture().node(stopped).stopAgent();
        try {
          await fixture().endSandbox("shop/old");
          await fixture().addPod("shop/heir", { node: "b", labels: { app: "heir" }, addresses });
          // Lets the neighbours learn the new pod's MAC, so that a timeout below is caused by the policy.
          await expectTraffic(fixture(), {
            [stopped === "b" ? "closed" : "open"]: ["shop/heir shop/cache 80", "shop/heir shop/api 80"],
          });
          expect((await probeFrom("shop/heir", 0.1)).map(({ seen }) => seen)).toEqual([null, null, null, null]);
        } finally {
          if (stopped) fixture().node(stopped).startAgent();
        }
        await fixture().removePod("shop/old");
        await waitForAgents(fixture());
        await waitUntil(
          "the pod to be admitted",
          () => expectTraffic(fixture(), { open: ["shop/heir shop/api 80"] }),
          10,
        );
        await expectTraffic(fixture(), { closed: targets.map((to) => `shop/heir ${to} 80`) });
        await fixture().removePod("shop/heir");
      });
    }
  });
}

/** The kernel's count, since the namespace was made, of datagrams to ports where nothing listens. */
function countNoPortDatagrams({ holder }: Host): number {
  const counters = ["snmp", "snmp6"].map((file) => readFileSync(`/proc/${holder.pid}/net/${file}`, "utf8")).join("");
  return Number(/^Udp: \d+ (\d+)/m.exec(counters)?.[1]) + Number(/Udp6NoPorts\s+(\d+)/.exec(counters)?.[1]);
}
