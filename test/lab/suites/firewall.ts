import { describe, expect, it } from "vitest";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { listReachablePorts } from "../support/ports.ts";
import { expectServiceByName } from "./pod-network.ts";

const PORTS = [22, 2379, 2380, 6443, 9100, 10250];

/** Needs the pods of the pod network's suite. */
export function testFirewall(cluster: TestCluster) {
  const expectOpenPorts = (host: string, ports: number[]) =>
    waitUntil(
      `cp-1 to open ${ports} to ${host}`,
      async () => expect(await listReachablePorts(cluster, host, "cp-1", PORTS)).toEqual(ports),
      20,
    );

  describe("the host firewall", () => {
    it("by default closes etcd and the kubelet to external hosts, and etcd to workers", async () => {
      await Promise.all([
        expectOpenPorts("outsider", [22, 6443, 9100]),
        expectOpenPorts("w-1", [22, 6443, 9100, 10250]),
        expectOpenPorts("cp-2", PORTS),
      ]);
    });

    it("does not forward for a machine that routes the Service range through a node", async () => {
      const connect = (host) => cluster.sh(host, "curl -skm 2 https://10.96.0.1/livez || true");
      await cluster.sh("outsider", `ip route replace 10.96.0.1 via ${cluster.address("w-1")}`);
      expect(await Promise.all(["w-1", "outsider"].map(connect))).toEqual(["ok", ""]);
      await cluster.sh("outsider", "ip route delete 10.96.0.1");
    });

    it("admits an address for as long as a Node has it", async () => {
      const addresses = [{ type: "InternalIP", address: cluster.address("outsider") }];
      const node = { apiVersion: "v1", kind: "Node", metadata: { name: "by-hand" }, status: { addresses } };
      await cluster.kube.create("/api/v1/nodes", node);
      await expectOpenPorts("outsider", [22, 6443, 9100, 10250]).finally(() =>
        cluster.kube.remove("/api/v1/nodes/by-hand"),
      );
      await expectOpenPorts("outsider", [22, 6443, 9100]);
    });

    it("leaves the cluster working when strict", async () => {
      const strict = { mode: "strict", apiCidrs: [`${cluster.lab.machine.ipv4}/32`] };
      const file = cluster.edit((file) => Object.assign(file, { firewall: strict }), "strict.yaml");
      try {
        await cluster.json(["firewall", "--apply"], { file });
        await Promise.all([
          expectOpenPorts("outsider", [22]),
          expectOpenPorts("w-1", [22, 6443, 10250]),
          expectServiceByName(cluster),
        ]);
      } finally {
        await cluster.json(["firewall", "--apply"]);
      }
      expect((await cluster.json(["plan"])).changes).toEqual([]);
    });
  });
}
