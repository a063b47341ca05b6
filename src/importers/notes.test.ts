/** Notes list what the user chose and lost, most important first. */
import { describe, expect, test } from "vitest";
import { importFixture } from "./testing.ts";

const RKE =
  "nodes: [{ address: 192.0.2.1, user: ops, role: [controlplane, etcd, worker] }]\ningress: { provider: none }\n";
const HOSTS = "[kube_control_plane]\na ansible_host=192.0.2.1 ip=192.0.2.1 ansible_user=ops\n[kube_node]\na\n";
const importVariables = (text: string) => importFixture("kubespray", { hosts: HOSTS, "group_vars/all.yml": text });
const buildCapa = (kind: string, spec: object, labels = {}) =>
  JSON.stringify([
    {
      apiVersion: "cluster.x-k8s.io/v1beta1",
      kind: "Cluster",
      metadata: { name: "a", labels },
      spec: { controlPlaneRef: { kind, name: "a" } },
    },
    { kind: "AWSCluster", metadata: { name: "a" }, spec: { region: "eu-north-1" } },
    { kind, metadata: { name: "a" }, spec },
  ]);

test.each([
  ["rke", RKE, true],
  ["rke", `${RKE}monitoring: { provider: none }`, false],
  ["rke2", "tls-san: [a.example.org]", true],
  ["rke2", "tls-san: [a.example.org]\ndisable: [rke2-metrics-server]", false],
  ["kubespray", `${HOSTS}[all:vars]\nmetrics_server_enabled=true`, true],
  ["kubespray", `${HOSTS}[all:vars]\nmetrics_server_enabled=false\nmetrics_server_replicas=2`, false],
  ["capa", buildCapa("RKE2ControlPlane", {}), true],
  ["capa", buildCapa("KubeadmControlPlane", {}), undefined],
])("%s %#: metrics-server is enabled only if the cluster ran it", async (kind, text, isEnabled) => {
  const { cluster, stderr } = await importFixture(kind, text);
  expect(cluster.metricsServer?.enabled).toBe(isEnabled);
  expect(stderr.join()).not.toMatch(/metrics.server/);
});

describe("RKE", () => {
  test("stock values get no note", async () => {
    const stock = `monitoring: { provider: none }
cloud_provider: { name: none }
addon_job_timeout: 45
system_images: { etcd: "rancher/coreos-etcd:v3" }
`;
    expect((await importFixture("rke", RKE + stock)).stderr).toEqual([]);
    expect((await importFixture("rke", RKE + stock.replace("rancher/", "example.org/"))).stderr).toEqual([
      expect.stringContaining("system_images"),
    ]);
  });

  test.each([
    ["Гавань", "rke-cluster"],
    ["港-1", "rke-cluster"],
    ["Hafen Süd", "hafen-sud"],
  ])("the cluster name %s becomes %s", async (name, expected) => {
    expect((await importFixture("rke", `${RKE}cluster_name: ${name}`)).cluster.name).toBe(expected);
  });

  test("nodes whose names have no Latin letters remain distinct", async () => {
    const nodes = ["один", "два"].map((name, index) => ({
      address: `192.0.2.${index + 1}`,
      hostname_override: name,
      role: ["controlplane", "etcd"],
    }));
    expect((await importFixture("rke", JSON.stringify({ nodes }))).ok).toBe(true);
  });
});

describe("Kubespray", () => {
  test("stock values and the variables of unused features get no note", async () => {
    const { stderr } = await importVariables(`ndots: 2
kube_cert_dir: "{{ kube_config_dir }}/ssl"
kube_encrypt_secret_data: false
kubernetes_audit: false
metallb_enabled: false
metallb_speaker_enabled: true
kube_oidc_url: https://id.example.org
cilium_mtu: 1400
docker_log_opts: a
kube_pods_subnet_ipv6: fd00::/64
ansible_python_interpreter: /usr/bin/python3`);
    expect(stderr).toEqual([]);
  });

  test("chosen values are listed, lost features first", async () => {
    const { notes } = await importVariables("ndots: 5\nkube_api_anonymous_auth: false\nmetallb_enabled: true");
    expect(notes.map(({ setting }) => setting)).toEqual(["metallb_enabled", "ndots", "kube_api_anonymous_auth"]);
  });
});

test.each([
  [buildCapa("K0sControlPlane", { k0sConfigSpec: { k0s: { spec: { network: { provider: "calico" } } } } }), "calico"],
  [buildCapa("K0smotronControlPlane", { k0sConfig: { spec: { network: { provider: "custom" } } } }), "none"],
  [buildCapa("KubeadmControlPlane", {}, { cni: "cilium-crs" }), "cilium"],
])("Cluster API %#: the plugin is found", async (text, plugin) => {
  const { cluster, stderr } = await importFixture("capa", text);
  expect(cluster.network.plugin).toBe(plugin);
  expect(stderr.join()).not.toContain("names no network plugin");
});
