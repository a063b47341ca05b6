import { expect, test } from "vitest";
import { stringify } from "yaml";
import { importFixture } from "./testing.ts";

const NODE = { address: "192.0.2.1", user: "ops", role: ["controlplane", "etcd", "worker"] };
const importRkeServices = (services) => importFixture("rke", stringify({ nodes: [NODE], services }));
const getApiServerArgs = ({ cluster }) => cluster.overrides.kubeadm.clusterConfiguration.apiServer.extraArgs;
const ISSUERS = ["a", "b"].map((value) => ({ name: "service-account-issuer", value }));

test("a repeated flag retains both values", async () => {
  const list = "kube-apiserver-arg: [service-account-issuer=a, service-account-issuer=b]";
  expect(getApiServerArgs(await importFixture("rke2", list))).toEqual(ISSUERS);
  const api = { extra_args: { "service-account-issuer": "a" }, extra_args_array: { "service-account-issuer": ["b"] } };
  expect(getApiServerArgs(await importRkeServices({ "kube-api": api }))).toEqual(ISSUERS);
});

test("servers that disagree on a flag are reported", async () => {
  const buildServerConfig = (index) => `node-ip: 192.0.2.${index}\nkube-apiserver-arg: event-ttl=${index}h`;
  const result = await importFixture("rke2", { "a.yaml": buildServerConfig(1), "b.yaml": buildServerConfig(2) });
  expect(getApiServerArgs(result)).toEqual([{ name: "event-ttl", value: "1h" }]);
  expect(result.stderr).toContainEqual(expect.stringContaining("event-ttl: another server sets a different value"));
});

test("several flags in one item are split", async () => {
  const { cluster } = await importFixture("rke2", "kubelet-arg: ['--v=2  --max-pods 50']");
  expect(cluster.overrides).toEqual({ kubelet: { maxPods: 50 }, kubeletArgs: { v: "2" } });
});

test("kubelets retain their permissions with the old authorization-mode", async () => {
  const result = await importRkeServices({ "kube-api": { extra_args: { "authorization-mode": "RBAC" } } });
  expect(getApiServerArgs(result)).toEqual([{ name: "authorization-mode", value: "Node,RBAC" }]);
});

test.each([
  ["scheduler", "address", "0.0.0.0", "no longer takes"],
  ["kube-controller", "horizontal-pod-autoscaler-use-rest-clients", "true", "no longer takes"],
  ["kube-api", "anonymous-auth", "False", "are anonymous"],
  ["kube-api", "bind-address", "127.0.0.1", "its own address"],
  ["etcd", "listen-client-urls", "https://127.0.0.1:2379,https://192.0.2.1:2379", "its own address"],
  ["kubelet", "cgroup-driver", "cgroupfs", "must agree"],
])("%s would not work with %s=%s", async (service, name, value, reason) => {
  const { yaml, stderr } = await importRkeServices({ [service]: { extra_args: { [name]: value } } });
  expect(yaml).not.toMatch(/extraArgs|kubeletArgs/);
  expect(stderr.find((note) => note.includes(`extra_args.${name}:`))).toContain(reason);
});

test.each([
  ["etcd", "listen-metrics-urls", "http://0.0.0.0:2381"],
  ["scheduler", "bind-address", "127.0.0.1"],
])("%s keeps %s=%s", async (service, name, value) => {
  expect((await importRkeServices({ [service]: { extra_args: { [name]: value } } })).yaml).toContain(`value: ${value}`);
});

test.each(["manifest-url-header=X-Key:hunter2hunter2", "extra=Authorization:Bearer hunter2hunter2"])(
  "the credential in %s is not printed",
  async (flag) => {
    const result = await importFixture("rke2", stringify({ "kubelet-arg": [flag] }));
    expect(JSON.stringify(result)).not.toContain("hunter2");
    expect(result.stderr).toContainEqual(expect.stringContaining("is a secret"));
  },
);

test("a note names a flag that is given as a name and a value", async () => {
  const apiServer = { extraArgs: [{ name: "bind-address", value: "127.0.0.1" }] };
  const configuration = { apiVersion: "kubeadm.k8s.io/v1beta4", kind: "ClusterConfiguration", apiServer };
  const { stderr } = await importFixture("kubeadm", stringify(configuration), { controlPlanes: ["192.0.2.1"] });
  expect(stderr.filter((note) => note.includes("extraArgs"))).toEqual([
    expect.stringContaining("extraArgs.bind-address:"),
  ]);
});
