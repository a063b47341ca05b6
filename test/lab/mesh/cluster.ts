import type { V1Pod } from "@kubernetes/client-node";
import { beforeAll, describe, expect, it, onTestFailed } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../../src/lab/index.ts";
import { type Family, getFamily, joinHostPort } from "../../../src/util/address.ts";
import { RANGES } from "../policy/fixture.ts";
import { type ClusterFile, type TestCluster, waitUntil } from "../support/cluster.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../support/pods.ts";

const NAMESPACE = "mesh";
const NODE_PORT = 30080;
const PORT_ON_HOST = 8099;

/** What a plugin could leave on a host. */
const TRACES = `ip -br link | cut -d' ' -f1; ip -4 route; ip -6 route; nft list tables
  find /etc/cni /etc/wireguard /etc/NetworkManager /etc/systemd/network* /opt/cni /var/lib/cni /run/wireguard/* 2>/dev/null | sort
  pgrep -l wireguard || true`;

export function useMesh(file: ClusterFile, backend: string, families: Family[]) {
  const podCidrs = families.map((family) => RANGES[family].pods);
  file.network = { backend, podCidrs, serviceCidrs: families.map((family) => RANGES[family].services) };
}

/** Without the number of the link's far end, which changes when the host reboots. */
export const listTraces = async (cluster: TestCluster, host: string) =>
  (await cluster.sh(host, TRACES)).replace(/^eth0@if\d+$/m, "eth0");

/** For a cluster with cp-1 and w-1, and a host called outsider. */
export function testPodsAndServices(cluster: TestCluster, families: Family[]) {
  const fetchFromClient = (url: string) => fetchFrom(cluster, NAMESPACE, "client", url);
  const getPodAddresses = async (name: string) =>
    (await cluster.kube.get<V1Pod>(`/api/v1/namespaces/${NAMESPACE}/pods/${name}`))?.status?.podIPs?.map(
      ({ ip }) => ip,
    ) ?? [];

  describe("pods", () => {
    beforeAll(async () => {
      await importImage(cluster.lab, BUSYBOX_IMAGE, ["cp-1", "w-1"]);
      const ports = [{ containerPort: WEB_PORT, hostPort: PORT_ON_HOST }];
      await Promise.all([
        startWebPod(cluster, NAMESPACE, "client", "cp-1"),
        startWebPod(cluster, NAMESPACE, "server", "w-1", { ports }),
      ]);
      for (const family of families) {
        const ports = [{ port: 80, targetPort: WEB_PORT, nodePort: NODE_PORT + family }];
        const spec = { type: "NodePort", selector: { app: "server" }, ipFamilies: [`IPv${family}`], ports };
        const metadata = { name: `ipv${family}`, namespace: NAMESPACE };
        await cluster.kube.apply({ apiVersion: "v1", kind: "Service", metadata, spec });
      }
    });

    it("have an address of each family, and reach each other across nodes", async () => {
      logOnFailure(cluster);
      const [client, server] = await Promise.all([getPodAddresses("client"), getPodAddresses("server")]);
      expect(server.map(getFamily)).toEqual(families);
      for (const [index, address] of server.entries()) {
        const peer = await waitUntil(
          address,
          () => fetchFromClient(`http://${joinHostPort(address, WEB_PORT)}/cgi-bin/peer`),
          20,
        );
        expect(peer).toContain(client[index]);
      }
    });

    it.each(families)("reach an IPv%i Service by name", (family) => expectService(cluster, family));

    it.each(families)(
      "serve an outsider over IPv%i, through another node's NodePort and a hostPort",
      async (family) => {
        for (const [node, port] of [
          ["cp-1", NODE_PORT + family],
          ["w-1", PORT_ON_HOST],
        ] as const) {
          const address = cluster.lab.hosts.find(({ name }) => name === node)?.[`ipv${family}`] ?? "";
          const fetch = () => cluster.sh("outsider", `curl -gsm 2 http://${joinHostPort(address, port)}`);
          expect(await waitUntil(`${node} to respond`, fetch, 20)).toBe("server");
        }
      },
    );

    it("are cut off by a NetworkPolicy, in each family", async () => {
      const metadata = { name: "closed", namespace: NAMESPACE };
      const spec = { podSelector: { matchLabels: { app: "server" } } };
      const policy = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec };
      const urls = (await getPodAddresses("server")).map((address) => `http://${joinHostPort(address, WEB_PORT)}`);
      const fetchResponses = () => Promise.all(urls.map((url) => fetchFromClient(url).catch(() => "none")));
      await cluster.kube.apply(policy);
      await waitUntil("the policy", async () => expect(await fetchResponses()).toEqual(urls.map(() => "none")), 20);
      await cluster.kube.delete(policy);
      await waitUntil("its removal", async () => expect(await fetchResponses()).toEqual(urls.map(() => "server")), 20);
    });
  });
}

export async function expectService(cluster: TestCluster, family: Family, timeoutSeconds = 20) {
  const fetch = () => fetchFrom(cluster, NAMESPACE, "client", `http://ipv${family}.${NAMESPACE}.svc.cluster.local`);
  expect(await waitUntil("the Service to respond", fetch, timeoutSeconds)).toBe("server");
}

function logOnFailure(cluster: TestCluster) {
  onTestFailed(async () => {
    const script = "journalctl -o cat -n 20 -u 'hawser-*'; ip address; ip -4 route; ip -6 route; wg";
    for (const host of ["cp-1", "w-1"]) console.error(host, await cluster.sh(host, script));
  });
}
