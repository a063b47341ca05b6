import { expect, test } from "vitest";
import { importFixture, readFixture } from "../testing.ts";

const ONE_HOST = { controlPlanes: ["192.0.2.1"] };

test("without hosts, nodes is empty and a note reports it", async () => {
  const { cluster, stderr, ok, problems } = await importFixture("rke2", readFixture("rke2.yaml"));
  expect(cluster).toEqual({
    apiVersion: "hawser/v1",
    name: "rke2",
    metricsServer: { enabled: true },
    profile: "cis",
    nodes: [],
    kubernetes: { sans: ["api.example.org"], kubeconfigMode: "0640" },
    network: {
      plugin: "cilium",
      podCidrs: ["10.60.0.0/16"],
      serviceCidrs: ["10.43.0.0/16"],
      kubeProxy: "iptables",
      cilium: { kubeProxyReplacement: true },
    },
    ingress: { controller: "none" },
    overrides: { kubelet: { maxPods: 90 } },
  });
  for (const text of ["`nodes` is empty", "multus is not", "token: not carried", "node-name: not carried"]) {
    expect(stderr).toContainEqual(expect.stringContaining(text));
  }
  expect([ok, problems.filter(({ severity }) => severity === "error").map(({ path }) => path)]).toEqual([
    false,
    ["nodes"],
  ]);
});

test("named hosts get the file's node settings", async () => {
  const options = { controlPlanes: ["203.0.113.1"], workers: ["w-1=203.0.113.2"], sshUser: "ops" };
  const { cluster, ok } = await importFixture("rke2", readFixture("rke2.yaml"), options);
  expect([ok, cluster.ssh]).toEqual([true, { user: "ops" }]);
  expect(cluster.nodes).toEqual([
    {
      name: "first",
      address: "203.0.113.1",
      internalAddress: "10.0.0.1",
      roles: ["control-plane", "worker"],
      labels: { zone: "a" },
    },
    { name: "w-1", address: "203.0.113.2", roles: ["worker"] },
  ]);
});

test("several nodes' files define the hosts", async () => {
  const join = "server: https://192.0.2.1:9345\n";
  const { cluster, stderr } = await importFixture("rke2", {
    "a/config.yaml": "node-ip: 192.0.2.1\ncluster-cidr: 10.60.0.0/16\nnode-taint: CriticalAddonsOnly=true:NoExecute",
    "b.yaml": `${join}node-ip: 192.0.2.2\ncluster-cidr: 10.61.0.0/16`,
    "c/config.yaml.d/50.yaml": `${join}node-name: c.example.org`,
    "d.yaml": `${join}node-ip: 192.0.2.4\ndisable-apiserver: true`,
    "e.yaml": join,
  });
  expect(cluster.nodes.map(({ address, roles }) => `${address} ${roles}`)).toEqual([
    "192.0.2.1 control-plane",
    "192.0.2.2 control-plane,worker",
    "c.example.org worker",
  ]);
  expect(cluster.network.podCidrs).toEqual(["10.60.0.0/16"]);
  for (const text of ["sets a different value", "192.0.2.4 is etcd-only", "it adds no node"]) {
    expect(stderr).toContainEqual(expect.stringContaining(text));
  }
});

test("drop-in files replace in order of name, and append with +", async () => {
  const { cluster } = await importFixture("rke2", {
    "config.yaml": "tls-san: [a]\ncni: calico\ndisable: rke2-ingress-nginx",
    "config.yaml.d/20.YML": "tls-san+: c",
    "config.yaml.d/10.yaml": "tls-san: b\ncni: flannel\ndisable: []",
    "config.yaml.d/30.yaml.bak": "cni: none",
  });
  expect(cluster).toMatchObject({
    kubernetes: { sans: ["b", "c"] },
    network: { plugin: "flannel", port: 4789, vni: 4096 },
    ingress: { controller: "traefik" },
  });
});

test.each([
  ["write-kubeconfig-mode: 644", { kubernetes: { kubeconfigMode: "0644" } }],
  ["profile: cis-1.6", { profile: "cis", network: { plugin: "canal" } }],
  [
    "disable: [rke2-canal]\ndisable-kube-proxy: true",
    { network: { plugin: "none", none: { replacesKubeProxy: true } } },
  ],
  ["cni: [multus, calico]", { network: { plugin: "calico" } }],
  ["ingress-controller: none", { ingress: { controller: "none" } }],
  ["etcd-snapshot-schedule-cron: 0 */12 * * *", { backup: { everyHours: 12 } }],
  [
    "cluster-cidr: 10.42.0.0/16,fd00:42::/56\nservice-cidr: 10.43.0.0/16,fd00:43::/112",
    { network: { podCidrs: ["10.42.0.0/16", "fd00:42::/56"] } },
  ],
])("%j", async (text, cluster) =>
  expect(await importFixture("rke2", text, ONE_HOST)).toMatchObject({ ok: true, cluster }),
);
