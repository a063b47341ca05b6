import { expect, test } from "vitest";
import { stringify } from "yaml";
import { importFixture, readFixture } from "../testing.ts";

const buildDocument = (kind: string, fields: object) =>
  `---\n${stringify({ apiVersion: "kubeadm.k8s.io/v1beta3", kind, ...fields })}`;

test("imports a complete file", async () => {
  const { cluster, stderr, ok } = await importFixture("kubeadm", readFixture("kubeadm.yaml"), { sshUser: "ops" });
  expect(ok).toBe(true);
  expect(cluster).toEqual({
    apiVersion: "hawser/v1",
    name: "harbour",
    ssh: { user: "ops" },
    nodes: [{ name: "cp-1", address: "192.0.2.1", roles: ["control-plane", "worker"], labels: { zone: "a" } }],
    kubernetes: { version: "1.35.2", endpoint: "api.example.org:6443", sans: ["192.0.2.100"] },
    network: { podCidrs: ["10.50.0.0/16"], serviceCidrs: ["10.60.0.0/16"], kubeProxy: "nftables" },
    dns: { domain: "harbour.internal", address: "10.60.0.53" },
    ingress: { controller: "none" },
    overrides: {
      kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name: "event-ttl", value: "2h" }] } } },
      kubelet: { maxPods: 60, evictionHard: { "memory.available": "200Mi" } },
      kubeletArgs: { v: "2" },
      kubeProxy: { conntrack: { maxPerCore: 0 } },
    },
  });
  expect(stderr).toEqual(
    [
      "only the hosts that these files describe",
      "this load balancer must forward",
      "installs no network plugin",
      "staticPodPath: not carried over",
      "the value is a secret",
      "extraVolumes: not carried over",
    ].map((text) => expect.stringContaining(text)),
  );
});

test("takes hosts from the options, and gives a matching one its name and labels", async () => {
  const options = { controlPlanes: ["192.0.2.9", "192.0.2.1"], workers: ["w-1=192.0.2.2"] };
  expect((await importFixture("kubeadm", readFixture("kubeadm.yaml"), options)).cluster.nodes).toEqual([
    { address: "192.0.2.9", roles: ["control-plane"] },
    {
      name: "cp-1",
      address: "192.0.2.1",
      roles: ["control-plane", "worker"],
      labels: { zone: "a" },
      overrides: { kubeletArgs: { v: "2" } },
    },
    { name: "w-1", address: "192.0.2.2", roles: ["worker"] },
  ]);
});

test("takes hosts from JoinConfigurations, and does not make one of them the endpoint", async () => {
  const { cluster } = await importFixture("kubeadm", {
    "init.yaml":
      buildDocument("InitConfiguration", { localAPIEndpoint: { advertiseAddress: "192.0.2.1" } }) +
      buildDocument("ClusterConfiguration", { controlPlaneEndpoint: "192.0.2.1:6443" }),
    "join.yaml":
      buildDocument("JoinConfiguration", { controlPlane: { localAPIEndpoint: { advertiseAddress: "192.0.2.2" } } }) +
      buildDocument("JoinConfiguration", { nodeRegistration: { kubeletExtraArgs: { "node-ip": "192.0.2.3" } } }),
  });
  expect(cluster.nodes.map(({ roles }) => roles.join())).toEqual(["control-plane", "control-plane", "worker"]);
  expect(cluster.kubernetes).toEqual({ sans: ["192.0.2.1"] });
});

test("does not take kubeadm's placeholders for a host", async () => {
  const init = { localAPIEndpoint: { advertiseAddress: "1.2.3.4" }, nodeRegistration: { name: "node" } };
  const { cluster, stderr } = await importFixture("kubeadm", buildDocument("InitConfiguration", init));
  expect(cluster.nodes).toEqual([]);
  expect(stderr[0]).toContain("lists no hosts");
});

test("reads the kubeadm-config ConfigMap, with line numbers from the start of the file", async () => {
  const data = { ClusterConfiguration: "kind: ClusterConfiguration\nclusterName: live\nimageRepository: a\n" };
  const { cluster, notes } = await importFixture("kubeadm", stringify({ kind: "ConfigMap", data }));
  expect(cluster.name).toBe("live");
  expect(notes.at(-1)).toMatchObject({ setting: "ClusterConfiguration.imageRepository", line: 6 });
});

test("refuses two clusters", async () => {
  await expect(importFixture("kubeadm", buildDocument("ClusterConfiguration", {}).repeat(2))).rejects.toThrow(
    "2 documents of kind ClusterConfiguration",
  );
});
