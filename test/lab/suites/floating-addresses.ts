import { readFileSync } from "node:fs";
import type { V1Service } from "@kubernetes/client-node";
import { beforeAll, describe, expect, it } from "vitest";
import { execInGateway, type Lab, stopHost } from "../../../src/lab/index.ts";
import { BRIDGE } from "../../../src/lab/network.ts";
import { FLOATING } from "../../../src/protocol/floating-addresses.ts";
import { type ClusterFile, type TestCluster, waitUntil } from "../support/cluster.ts";
import {
  buildLoadBalancerService,
  fetchFromOutside,
  getLinkAddress,
  listHolders,
  listServiceAddresses,
  moveAddresses,
  waitForHolder,
} from "../support/floating-addresses.ts";
import { runCheck } from "../support/network-faults.ts";
import { startWebPod } from "../support/pods.ts";

const INDEXES = { api: 10, service: 220, ingress: 229 };
const HOSTS = ["cp-1", "cp-2", "cp-3", "w-1"];

export function useFloatingAddresses(file: ClusterFile, lab: Lab) {
  file.kubernetes.virtualIp = getLinkAddress(lab, INDEXES.api);
  file.loadBalancer = {
    addresses: [`${getLinkAddress(lab, INDEXES.service)}-${getLinkAddress(lab, INDEXES.ingress)}`],
  };
  file.ingress = { serviceType: "LoadBalancer", addresses: [getLinkAddress(lab, INDEXES.ingress)] };
}

/** For three control planes, a worker and `outsider`, under `cis`, with `useFloatingAddresses`. It leaves a host off. */
export function testFloatingAddresses(cluster: TestCluster) {
  describe("floating addresses", () => {
    const getAddress = (name: keyof typeof INDEXES) => getLinkAddress(cluster.lab, INDEXES[name]);
    const fetchApi = () => fetchFromOutside(cluster.lab, getAddress("api"), 6443, "/livez");
    const fetchService = (path?: string) => fetchFromOutside(cluster.lab, getAddress("service"), 80, path);
    const expectResponses = (timeoutSeconds: number) =>
      Promise.all([
        waitUntil("the API", async () => expect(await fetchApi()).toBe("ok"), timeoutSeconds),
        waitUntil("the Service", async () => expect(await fetchService()).toBe("web"), timeoutSeconds),
      ]);
    const moveBothTo = (host: string) =>
      moveAddresses(cluster.lab, HOSTS, host, [getAddress("api"), getAddress("service")]);
    const setPolicy = (externalTrafficPolicy: string) =>
      cluster.kube.apply(buildLoadBalancerService("public", { externalTrafficPolicy }));

    beforeAll(async () => {
      const ingress = [{ ports: [{ port: 8080 }] }];
      const spec = { podSelector: { matchLabels: { app: "web" } }, ingress };
      const metadata = { name: "web", namespace: "default" };
      await cluster.kube.apply({ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec });
      await setPolicy("Cluster");
      await startWebPod(cluster, "default", "web", "w-1");
    });

    it("serves the API, a Service and the ingress controller to a host outside the cluster", async () => {
      await expectResponses(30);
      const service = await cluster.kube.get<V1Service>("/api/v1/namespaces/default/services/public");
      expect(listServiceAddresses(service)).toEqual([getAddress("service")]);
      expect(await fetchFromOutside(cluster.lab, getAddress("ingress"), 80)).toBe("404 page not found");
    });

    it("names the virtual IP in the kubeconfig, which verifies the certificate for it", async () => {
      const kubeconfig = readFileSync(cluster.lab.kubeconfig, "utf8");
      expect(kubeconfig).toContain(`server: https://${getAddress("api")}:6443`);
      expect(kubeconfig).not.toContain("tls-server-name");
      expect(await cluster.kube.list("/api/v1/nodes")).toHaveLength(HOSTS.length);
    });

    it("preserves the client's address with externalTrafficPolicy Local, on a node whose host port 80 is taken", async () => {
      await setPolicy("Local");
      const client = cluster.address("outsider");
      await waitUntil(
        "the client's address",
        async () => expect(await fetchService("/cgi-bin/peer")).toContain(client),
        20,
      );
      expect(await listHolders(cluster.lab, HOSTS, getAddress("service"))).toEqual(["w-1"]);
      await setPolicy("Cluster");
    });

    it("exposes none of the holder's own ports, and changes no fact of the holder", async () => {
      await moveBothTo("cp-2");
      const targets = [
        `${cluster.address("cp-2")}/22`,
        `${getAddress("api")}/22`,
        `${getAddress("service")}/22`,
        `${getAddress("service")}/6443`,
      ];
      const script = `for target in ${targets.join(" ")}; do timeout 1 bash -c "</dev/tcp/$target" && echo $target & done; wait`;
      expect(await cluster.sh("outsider", script)).toBe(targets[0]);
      expect((await cluster.json(["plan"])).changes).toEqual([]);
    });

    it("has `check` name two holders while VRRP is blocked, and no holder while keepalived is stopped", async () => {
      const subject = `${getAddress("api")} (kubernetes.virtualIp)`;
      const rules = "table inet fault { chain input { type filter hook input priority 0; meta l4proto 112 drop; }; }";
      await moveBothTo("cp-2");
      await cluster.sh("cp-3", `nft '${rules}'`);
      await cluster.sh("cp-2", `nft '${rules}'`);
      await cluster.sh("w-1", `systemctl stop ${FLOATING.unit}`);
      const { findings } = await runCheck(cluster).finally(() =>
        Promise.all([
          ...["cp-2", "cp-3"].map((host) => cluster.sh(host, "nft delete table inet fault")),
          cluster.sh("w-1", `systemctl start ${FLOATING.unit}`),
        ]),
      );
      expect(findings.map(({ cause, message }) => `${cause}: ${message}`)).toEqual(
        expect.arrayContaining([
          `address-two-holders: cp-2 and cp-3: ${subject} has 2 holders`,
          expect.stringMatching(/^address-no-holder: .* \(Service kube-system\/traefik\) has no holder$/),
        ]),
      );
    });

    it("ends a partition with one holder, which clients reach", async () => {
      await moveBothTo("cp-2");
      await execInGateway(cluster.lab, ["ip", "link", "set", "dev", "cp-2", "nomaster"]);
      try {
        await expectResponses(10);
        expect(await listHolders(cluster.lab, HOSTS, getAddress("service"))).toHaveLength(2);
      } finally {
        await execInGateway(cluster.lab, ["ip", "link", "set", "dev", "cp-2", "master", BRIDGE]);
      }
      for (const name of ["api", "service"] as const) await waitForHolder(cluster.lab, HOSTS, getAddress(name));
      await expectResponses(5);
    });

    it("has no finding after that", () =>
      waitUntil("a healthy status", async () => expect((await cluster.json(["status"])).problems).toEqual([]), 30));

    it("serves both addresses after their holder loses power", async () => {
      await moveBothTo("cp-1");
      await expectResponses(5);
      await stopHost(cluster.lab, "cp-1");
      await expectResponses(5);
    });
  });
}
