import { beforeAll, describe, expect, it } from "vitest";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../support/pods.ts";

const NAMESPACE = "network";
const HOST_PORT = 8099;

/** Leaves the pods `client` on cp-2 and `server` on w-1 running, for the suites that break things. */
export function testPodNetwork(cluster: TestCluster) {
  describe("the pod network", () => {
    let client = "";
    let server = "";
    beforeAll(async () => {
      [client, server] = await Promise.all([
        startWebPod(cluster, NAMESPACE, "client", "cp-2"),
        startWebPod(cluster, NAMESPACE, "server", "w-1", { ports: [{ containerPort: WEB_PORT, hostPort: HOST_PORT }] }),
      ]);
    });

    it("lets a pod fetch from a pod on another node by Service name", () => expectServiceByName(cluster));

    it("keeps the client's address, and carries full-size packets", async () => {
      expect(await fetchFrom(cluster, NAMESPACE, "client", `http://${server}:${WEB_PORT}/cgi-bin/peer`)).toContain(
        client,
      );
      const script = `cat /sys/class/net/eth0/mtu; wget -qO- http://${server}:${WEB_PORT}/large | wc -c`;
      expect(await cluster.kubectl(["exec", "-n", NAMESPACE, "client", "--", "sh", "-c", script])).toBe("1450\n300000");
    });

    it("serves a hostPort to a machine outside the cluster", async () => {
      expect(await cluster.sh("outsider", `curl -sm 3 http://${cluster.address("w-1")}:${HOST_PORT}`)).toBe("server");
    });

    it("masquerades what leaves the cluster", async () => {
      const capture = cluster.sh("outsider", "timeout 20 tcpdump -nqc 1 -i eth0 tcp dst port 7777 2>/dev/null");
      let seen = "";
      void capture.then((line) => {
        seen = line;
      });
      await waitUntil(
        "a packet at the outsider",
        async () => {
          await fetchFrom(cluster, NAMESPACE, "client", `http://${cluster.address("outsider")}:7777`).catch(() => "");
          expect(seen).toContain(`IP ${cluster.address("cp-2")}.`);
        },
        20,
      );
    });
  });
}

export async function expectServiceByName(cluster: TestCluster, host?: string) {
  const fetch = () => fetchFrom(cluster, NAMESPACE, "client", `http://server.${NAMESPACE}.svc.cluster.local`, host);
  expect(await waitUntil("the Service to respond", fetch, 120)).toBe("server");
}
