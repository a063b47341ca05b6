import type { V1Service } from "@kubernetes/client-node";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { POLICY } from "../../../src/blueprint/plugins/mesh/policy-names.ts";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../support/pods.ts";

const NAMESPACE = "policy";
const HOST_PORT = 8098;

/** With the real kubelet, containerd and systemd. test/lab/policy.test.ts covers the API's features one by one. */
export function testNetworkPolicy(cluster: TestCluster, other = "cp-2") {
  describe("NetworkPolicy", () => {
    const metadata = { name: "server", namespace: NAMESPACE };
    let urls: string[] = [];
    const withFallback = (pending: Promise<string>) => pending.catch(() => "nothing");
    const fetchAll = (pod: string, targetUrls = urls) =>
      Promise.all(targetUrls.map((url) => withFallback(fetchFrom(cluster, NAMESPACE, pod, url))));
    const expectOnlyAllowedPod = async (targetUrls = urls) => {
      await waitUntil("the friend to be served", async () => {
        expect(await fetchAll("friend", targetUrls)).toEqual(targetUrls.map(() => "server"));
      });
      expect(await fetchAll("unauthorized", targetUrls)).toEqual(targetUrls.map(() => "nothing"));
    };

    beforeAll(async () => {
      const [server] = await Promise.all([
        startWebPod(cluster, NAMESPACE, "server", "w-1", {
          ports: [{ name: "web", containerPort: WEB_PORT, hostPort: HOST_PORT }],
        }),
        ...["friend", "unauthorized"].map((name) => startWebPod(cluster, NAMESPACE, name, other)),
      ]);
      const { spec } = await cluster.kube.patch<V1Service>(`/api/v1/namespaces/${NAMESPACE}/services/server`, {
        spec: { type: "NodePort" },
      });
      urls = [
        `${server}:${WEB_PORT}`,
        `server.${NAMESPACE}.svc.cluster.local`,
        `${cluster.address(other)}:${spec?.ports?.[0]?.nodePort}`,
      ].map((endpoint) => `http://${endpoint}`);
    });
    afterAll(() => cluster.kube.remove(`/api/v1/namespaces/${NAMESPACE}`));

    it("admits only the named pod: directly, by Service name and through a NodePort", async () => {
      await waitUntil("every path to be open", async () => {
        expect(await fetchAll("unauthorized")).toEqual(urls.map(() => "server"));
      });
      const ingress = [{ from: [{ podSelector: { matchLabels: { app: "friend" } } }], ports: [{ port: "web" }] }];
      const spec = { podSelector: { matchLabels: { app: "server" } }, ingress };
      await cluster.kube.apply({ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec });
      await waitUntil("the policy to hold", async () => {
        expect(await fetchAll("unauthorized", urls.slice(0, 1))).toEqual(["nothing"]);
      });
      await expectOnlyAllowedPod();
    });

    it("closes the hostPort to an external host, and leaves it open to the pod's own node", async () => {
      const fetch = `curl -sm 1 http://${cluster.address("w-1")}:${HOST_PORT}`;
      const responses = await Promise.all(["outsider", "w-1"].map((host) => withFallback(cluster.sh(host, fetch))));
      expect(responses).toEqual(["nothing", "server"]);
    });

    it("is explained by `hawser why`, over SSH", async () => {
      const runWhy = (from: string) => cluster.hawser(["why", from, "service:server", "80", "-n", NAMESPACE, "--json"]);
      const responses = await Promise.all(["friend", "unauthorized"].map(runWhy));
      expect(responses.map(({ exitCode, stdout }) => [exitCode, JSON.parse(stdout).policies])).toMatchObject([
        [0, [{ policy: "policy/server", rules: [0] }]],
        [1, [{ policy: "policy/server", rules: [] }]],
      ]);
    });

    it("holds across a reload of the host's nftables service, with the agent stopped", async () => {
      // The usual `flush ruleset` would also take the rules of kube-proxy and of hostPorts from the other suites.
      const script = `cp /etc/nftables.conf /tmp; trap 'mv /tmp/nftables.conf /etc' EXIT
        printf 'delete table %s\\n' '${POLICY.table}' '${POLICY.portTable}' >/etc/nftables.conf
        systemctl stop hawser-agent; systemctl reload-or-restart nftables; systemctl reload nftables`;
      try {
        await cluster.sh("w-1", script);
        await expectOnlyAllowedPod(urls.slice(0, 1));
      } finally {
        await cluster.sh("w-1", "systemctl start hawser-agent");
      }
    });
  });
}
