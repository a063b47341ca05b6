import { expect, test } from "vitest";
import { importFixture, readFixture } from "../testing.ts";

const buildFile = (hosts: object[]) =>
  JSON.stringify({ apiVersion: "k0sctl.k0sproject.io/v1beta1", kind: "Cluster", spec: { hosts } });
const ssh = { address: "192.0.2.1" };

test("imports a complete file", async () => {
  const { cluster, stderr, ok } = await importFixture("k0sctl", readFixture("k0sctl.yaml"));
  expect(ok).toBe(true);
  expect(cluster).toEqual({
    apiVersion: "hawser/v1",
    name: "harbour",
    ssh: { user: "ops", key: "~/.ssh/ops" },
    nodes: [
      {
        name: "cp-1",
        address: "203.0.113.1",
        internalAddress: "10.0.0.1",
        roles: ["control-plane"],
        ssh: { bastion: { address: "jump.example.org", user: "root" } },
      },
      {
        name: "w-1",
        address: "203.0.113.2",
        internalAddress: "10.0.0.2",
        roles: ["worker"],
        labels: { zone: "a", disk: "ssd" },
        taints: ["gpu=true:PreferNoSchedule"],
        overrides: { kubelet: { maxPods: 60 } },
        ssh: { port: 2222 },
      },
    ],
    kubernetes: { version: "1.35.2", virtualIp: "10.0.0.100", sans: ["api.example.org"] },
    network: {
      plugin: "calico",
      backend: "ipip",
      podCidrs: ["10.50.0.0/16"],
      serviceCidrs: ["10.96.0.0/12"],
      kubeProxy: "nftables",
      calico: { crossSubnet: true },
    },
    ingress: { controller: "none" },
    metricsServer: { enabled: true },
    addons: [
      {
        name: "db",
        namespace: "shop",
        repo: "https://charts.example.org",
        chart: "postgres",
        version: "1.2.3",
        valuesFiles: ["db-values.yaml"],
      },
    ],
    overrides: {
      kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name: "event-ttl", value: "2h" }] } } },
      kubelet: { failSwapOn: false },
    },
  });
  expect(stderr).toEqual(
    [
      "spec.hosts[2]: not carried over: the host is marked for removal",
      "the virtual IP 10.0.0.100",
      "save them as db-values.yaml",
      "spec.hosts[1].environment",
    ].map((text) => expect.stringContaining(text)),
  );
});

test.each([
  [{ role: "single" }, ["control-plane", "worker"]],
  [{ role: "controller+worker" }, ["control-plane"]],
  [{ role: "controller+worker", noTaints: true }, ["control-plane", "worker"]],
  [{ role: "controller+worker", taints: { delete: ["node-role.kubernetes.io/master"] } }, ["control-plane", "worker"]],
  [{ role: "controller", installFlags: ["--enable-worker", "--no-taints"] }, ["control-plane", "worker"]],
  [{ role: "controller", noTaints: true }, ["control-plane"]],
])("the host %j has the roles %j", async (host, roles) => {
  const { cluster } = await importFixture("k0sctl", buildFile([{ ...host, ssh }]));
  expect(cluster).toMatchObject({ ssh: { user: "root" }, nodes: [{ roles }] });
});

test("reads a ClusterConfig in a second document", async () => {
  const config = `apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec:
  api: { externalAddress: lb.example.org }
  network:
    dualStack: { enabled: true, IPv6podCIDR: "fd00:1::/56", IPv6serviceCIDR: "fd00:2::/112" }`;
  const { cluster, stderr } = await importFixture("k0sctl", `${buildFile([{ role: "single", ssh }])}\n---\n${config}`);
  expect(cluster).toMatchObject({
    kubernetes: { endpoint: "lb.example.org:6443" },
    network: { plugin: "mesh", podCidrs: ["10.244.0.0/16", "fd00:1::/56"] },
  });
  expect(stderr).toContainEqual(expect.stringContaining("k0s runs kube-router by default"));
});

test.each([
  [{ role: "master", ssh }, 'the role "master"'],
  [{ role: "worker", localhost: { enabled: true } }, "no usable SSH address"],
])("omits the host %j, with a note", async (host, reason) => {
  const { cluster, stderr } = await importFixture("k0sctl", buildFile([host]));
  expect(cluster.nodes).toEqual([]);
  expect(stderr[0]).toContain(reason);
});
