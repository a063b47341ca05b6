import type { ChildProcess } from "node:child_process";
import type { V1Service } from "@kubernetes/client-node";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { why } from "../../../src/operations/why/index.ts";
import { PATHS } from "../../../src/protocol/paths.ts";
import { INNER, stopProcess } from "../support/api-server.ts";
import { waitUntil } from "../support/cluster.ts";
import { enforcePolicies } from "./barrier.ts";
import type { PolicyFixture } from "./fixture.ts";
import { buildEgressPolicy, buildIngressPolicy, buildIpBlock, expectTraffic, HOST_PORT, selectPods } from "./shop.ts";

const NODE_PORT = 30080;
const OUTSIDER = [buildIpBlock("192.0.2.100/32"), buildIpBlock("2001:db8::100/128")];
const NODES = [buildIpBlock("192.0.2.8/29"), buildIpBlock("2001:db8::10/124")];
/** What a node's own traffic to pods comes from. */
const TUNNEL_ENDPOINTS = ["10.244.0.0/32", "10.244.1.0/32", "fd00:244::/128", "fd00:244:0:1::/128"].map((cidr) =>
  buildIpBlock(cidr),
);

function startKubeProxy(fixture: PolicyFixture, name: string, mode: string): ChildProcess {
  const node = fixture.node(name);
  const cluster = { server: `https://${INNER.address}:${INNER.port}`, "certificate-authority": PATHS.ca };
  node.write(
    "/kube-proxy.conf",
    JSON.stringify({
      clusters: [{ name, cluster }],
      users: [{ name, user: { token: fixture.api.token } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    }),
  );
  return node.start([
    "/mnt/kubernetes/kube-proxy",
    ...["--kubeconfig=/kube-proxy.conf", `--hostname-override=${name}`, `--proxy-mode=${mode}`],
    `--cluster-cidr=${fixture.blueprint.spec.network.podCidrs}`,
    // Zero leaves the kernel's settings alone.
    ...["--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"],
    "--oom-score-adj=0",
  ]);
}

/** Port 90 of the Service, and the NodePort, lead to port 80 of shop/web. No controller runs to write its endpoints. */
async function exposeWeb(fixture: PolicyFixture) {
  const protocols = ["TCP", "UDP", "SCTP"].map((protocol) => ({ name: protocol.toLowerCase(), protocol }));
  const metadata = { name: "web", namespace: "shop" };
  const service = await fixture.api.kube.apply({
    apiVersion: "v1",
    kind: "Service",
    metadata,
    spec: {
      type: "NodePort",
      ipFamilyPolicy: "RequireDualStack",
      selector: { app: "web" },
      ports: protocols.map((port) => ({ ...port, port: 90, targetPort: 80, nodePort: NODE_PORT })),
    },
  });
  fixture.aliases.set("service", (service as V1Service).spec?.clusterIPs ?? []);
  for (const family of [4, 6] as const) {
    await fixture.api.kube.apply({
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { ...metadata, name: `web-${family}`, labels: { "kubernetes.io/service-name": "web" } },
      addressType: `IPv${family}`,
      endpoints: [{ addresses: [fixture.address("shop/web", family)], nodeName: "a" }],
      ports: protocols.map((port) => ({ ...port, port: 80 })),
    });
  }
}

const listServicePaths = (from: string) => [`${from} service 90`, `${from} service 90/UDP`];
const listNodePortPaths = (from: string, ...nodes: string[]) =>
  nodes.flatMap((node) => [`${from} node:${node} ${NODE_PORT}`, `${from} node:${node} ${NODE_PORT}/UDP`]);
const listHostPortPaths = (from: string) => [`${from} node:a ${HOST_PORT}`];

export function testServices(fixture: () => PolicyFixture, mode: "nftables" | "iptables") {
  describe(`through kube-proxy in ${mode} mode`, () => {
    let proxies: ChildProcess[] = [];
    beforeAll(async () => {
      proxies = ["a", "b"].map((name) => startKubeProxy(fixture(), name, mode));
      await Promise.all([exposeWeb(fixture()), enforcePolicies(fixture(), [])]);
      const open = ["shop/api", "shop/db", "shop/web", "outside-200"].flatMap((from) => [
        ...(from.startsWith("shop") ? listServicePaths(from) : []),
        ...listNodePortPaths(from, "a", "b"),
        ...listHostPortPaths(from),
      ]);
      await waitUntil("every path to be open", () => expectTraffic(fixture(), { open }), 20);
    });
    afterAll(() => Promise.all(proxies.map(stopProcess)));

    it("evaluates a Service's client by the pod and the port behind it, as `why` does", async () => {
      await enforcePolicies(fixture(), [
        buildIngressPolicy("web", {
          from: [selectPods("api"), selectPods("db"), selectPods("cache")],
          ports: [{ port: 80 }, { protocol: "UDP" }],
        }),
        buildEgressPolicy("db", { to: [selectPods("web")], ports: [{ port: "http" }, { protocol: "UDP", port: 80 }] }),
        buildEgressPolicy("cache", { ports: [{ port: 90 }, { protocol: "UDP", port: 90 }] }),
      ]);
      const [allowed, denied] = [
        ["shop/api", "shop/db", "shop/web"],
        ["ops/monitor", "dev/api", "shop/cache"],
      ];
      await expectTraffic(fixture(), {
        open: allowed.flatMap(listServicePaths),
        closed: denied.flatMap(listServicePaths),
      });
      const { kubeconfig } = fixture().api;
      for (const to of ["service:shop/web", fixture().address("service", 6)]) {
        const answers = await Promise.all([...allowed, ...denied].map((from) => why({ kubeconfig }, from, to, 90)));
        expect(answers.map((answer) => answer.allowed)).toEqual([true, true, true, false, false, false]);
      }
    });

    it("evaluates an external client by its own address, at either node's NodePort and at the hostPort", async () => {
      await enforcePolicies(fixture(), [buildIngressPolicy("web", { from: OUTSIDER })]);
      const listPaths = (from: string) => [...listNodePortPaths(from, "a", "b"), ...listHostPortPaths(from)];
      await expectTraffic(fixture(), {
        open: listPaths("outside-100"),
        closed: ["outside-200", "shop/api", "shop/db"].flatMap(listPaths),
      });
    });

    it("identifies a pod at its own node's NodePort and hostPort", async () => {
      await enforcePolicies(fixture(), [buildIngressPolicy("web", { from: [selectPods("api"), selectPods("db")] })]);
      await expectTraffic(fixture(), {
        open: [
          ...listNodePortPaths("shop/api", "a"),
          ...listHostPortPaths("shop/api"),
          ...listNodePortPaths("shop/db", "b"),
        ],
        closed: [
          ...listNodePortPaths("ops/monitor", "a", "b"),
          ...listHostPortPaths("ops/monitor"),
          ...listNodePortPaths("shop/cache", "a", "b"),
        ],
      });
    });

    it("lets no client of a NodePort impersonate the node that relays it", async () => {
      await enforcePolicies(fixture(), [buildIngressPolicy("web", { from: TUNNEL_ENDPOINTS })]);
      const closed = ["outside-100", "shop/db", "shop/api"].flatMap((from) => listNodePortPaths(from, "a", "b"));
      await expectTraffic(fixture(), { closed });
      await enforcePolicies(fixture(), [buildIngressPolicy("web", { from: [...TUNNEL_ENDPOINTS, ...NODES] })]);
      await expectTraffic(fixture(), {
        open: ["node:b shop/web 80"],
        closed: [...listNodePortPaths("outside-100", "a", "b"), ...listNodePortPaths("shop/db", "b")],
      });
    });
  });
}
