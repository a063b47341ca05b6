import { describe, expect, it } from "vitest";
import { startHost, stopHost } from "../../../src/lab/index.ts";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { computeFingerprints, waitForAllReady } from "../support/observe.ts";
import { startWebPod } from "../support/pods.ts";
import { expectServiceByName } from "./pod-network.ts";

/** Needs the pods of `testPodNetwork`. It comes last, since pods do not keep their addresses across a reboot. */
export function testOutages(cluster: TestCluster) {
  describe("with the first control plane stopped", () => {
    it("still serves pods, and starts new ones", async () => {
      await stopHost(cluster.lab, "cp-1");
      await waitUntil("another control plane", () => cluster.connect());
      await startWebPod(cluster, "network", "late", "w-1");
      await expectServiceByName(cluster, "cp-2");
    });

    it("refuses to reconfigure the others, reports the availability budget, and changes nothing", async () => {
      const before = await computeFingerprints(cluster, ["cp-2", "cp-3", "w-1"]);
      const file = cluster.edit((file) => Object.assign(file.overrides.kubelet, { maxPods: 99 }), "changed.yaml");
      const result = await cluster.hawser(["up", "--yes"], { file });
      expect(result.stderr).toContain("allows 1 of 3 to be unavailable; 1 already is (cp-1)");
      expect(result.exitCode).toBe(1);
      expect(await computeFingerprints(cluster, ["cp-2", "cp-3", "w-1"])).toEqual(before);
    });
  });

  describe("after every host has lost power", () => {
    it("recovers automatically, and needs no change", async () => {
      const hosts = ["cp-1", "cp-2", "cp-3", "w-1"];
      await Promise.all(hosts.map((host) => stopHost(cluster.lab, host)));
      await Promise.all(hosts.map((host) => startHost(cluster.lab, host)));
      await expectServiceByName(cluster);
      await waitForAllReady(cluster);
      expect((await cluster.json(["plan"])).changes).toEqual([]);
    });
  });
}
