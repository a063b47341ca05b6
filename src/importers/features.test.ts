/** Addresses, registries, OIDC, storage, stub domains and per-host settings, from each source that has them. */
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { importFixture } from "./testing.ts";

const HOSTS = "[kube_control_plane]\na ansible_host=192.0.2.1 ip=192.0.2.1 ansible_user=ops\n[kube_node]\na\n";
const RKE_NODES = [{ address: "192.0.2.1", user: "ops", role: ["controlplane", "etcd", "worker"] }];
const POOL = "192.0.2.200-192.0.2.220";
const ISSUER = "https://id.example.org";

/** Also asserts that the result is valid and holds no password. */
async function importValid(kind, input, options = {}) {
  const result = await importFixture(kind, input, options);
  expect(result.problems.filter(({ severity }) => severity !== "warning")).toEqual([]);
  expect(JSON.stringify(result)).not.toContain("hunter2");
  return { cluster: result.cluster, notes: result.stderr.join("\n") };
}

const importVariables = (variables) =>
  importValid("kubespray", { hosts: HOSTS, "group_vars/all.yml": stringify(variables) });
const importRke = (sections) => importValid("rke", stringify({ nodes: RKE_NODES, ...sections }));
const formatDocuments = (...documents) => documents.map((document) => stringify(document)).join("---\n");
const buildObject = (kind, name, fields) => ({ apiVersion: "v1", kind, metadata: { name }, ...fields });
const buildKubeVipPod = (variables) => ({
  containers: [{ env: Object.entries(variables).map(([name, value]) => ({ name, value })) }],
});

describe("Kubespray", () => {
  const balancer = { loadbalancer_apiserver: { address: "192.0.2.50", port: 6443 } };

  test.each([
    [{ kube_vip_address: "192.0.2.50" }, { virtualIp: "192.0.2.50" }],
    [balancer, { virtualIp: "192.0.2.50", sans: ["192.0.2.50"] }],
    [{ kube_vip_address: "192.0.2.50", kube_vip_bgp_enabled: true }, { sans: ["192.0.2.50"] }],
    [{ kube_vip_address: "api.example.org" }, { sans: ["api.example.org"] }],
    [
      { ...balancer, kube_vip_services_enabled: true },
      { endpoint: "192.0.2.50:6443", sans: ["192.0.2.50"] },
    ],
  ])("kube-vip with %j", async (variables, expected) => {
    expect((await importVariables({ kube_vip_enabled: true, ...variables })).cluster.kubernetes).toEqual(expected);
  });

  test("MetalLB's layer 2 pools are carried over, and its BGP pools reported", async () => {
    const { cluster, notes } = await importVariables({
      metallb_enabled: true,
      node_labels: { edge: "true" },
      metallb_config: {
        address_pools: { lan: { ip_range: [POOL], auto_assign: false }, routed: { ip_range: ["203.0.113.0/24"] } },
        layer2: ["lan"],
        layer3: { metallb_peers: { a: { peer_asn: 64512 } } },
        speaker: { nodeselector: { "kubernetes.io/os": "linux", edge: "true" } },
      },
    });
    expect(cluster.loadBalancer).toEqual({ addresses: [POOL], nodeSelector: { edge: "true" } });
    expect(notes).toMatch(/routed: not carried over: .*BGP/);
    expect(notes).toContain("auto_assign: not carried over");
  });

  test.each([
    ["layer2", { addresses: [POOL] }],
    ["bgp", undefined],
  ])("MetalLB's older variables with the protocol %s", async (protocol, expected) => {
    const variables = { metallb_enabled: true, metallb_protocol: protocol, metallb_ip_range: [POOL] };
    expect((await importVariables(variables)).cluster.loadBalancer).toEqual(expected);
  });

  test("mirrors, logins, local-path, the Gateway API, stub domains and sysctls", async () => {
    const mirrors = [{ host: "https://mirror.example.org", ca: ["/a.pem"] }, { host: "https://registry-1.docker.io" }];
    const { cluster, notes } = await importVariables({
      containerd_registries_mirrors: [{ prefix: "docker.io", mirrors }],
      containerd_registry_auth: [{ registry: "mirror.example.org", username: "ops", password: "hunter2" }],
      local_path_provisioner_enabled: true,
      local_path_provisioner_reclaim_policy: "Retain",
      gateway_api_enabled: true,
      coredns_external_zones: [{ zones: ["Corp.example.org.", "b.example.org:1053"], nameservers: ["192.0.2.53"] }],
      additional_sysctl: [{ name: "vm.max_map_count", value: 262144 }],
    });
    expect(cluster.registries).toEqual({
      "docker.io": { mirrors: ["https://mirror.example.org"] },
      "mirror.example.org": {
        username: "ops",
        password: { env: "REGISTRY_PASSWORD_MIRROR_EXAMPLE_ORG" },
        caFile: "mirror.example.org-ca.crt",
      },
    });
    expect(cluster).toMatchObject({
      storage: { localPath: { enabled: true, directory: "/opt/local-path-provisioner" } },
      ingress: { controller: "traefik", mode: "overlay", gatewayApi: true },
      hosts: { sysctls: { "vm.max_map_count": "262144" } },
    });
    expect(cluster.dns.zones).toEqual({ "corp.example.org": ["192.0.2.53"] });
    expect(notes).toContain("local-path deletes a volume with its claim");
    expect(notes).toContain('"b.example.org:1053" is omitted');
  });

  test("OIDC is merged from its variables and from extra flags", async () => {
    const { cluster, notes } = await importVariables({
      ...{ kube_oidc_auth: true, kube_oidc_url: ISSUER, kube_oidc_client_id: "k8s", kube_oidc_ca_file: "/a.pem" },
      kube_kubeadm_apiserver_extra_args: { "oidc-required-claim": "hd=example.org" },
    });
    expect(cluster.kubernetes.oidc).toMatchObject({ caFile: "oidc-ca.crt", requiredClaims: { hd: "example.org" } });
    expect(cluster.overrides).toBeUndefined();
    expect(notes).toContain("save the issuer's CA certificate as oidc-ca.crt");
  });

  test("OIDC without a client ID is omitted", async () => {
    const { cluster, notes } = await importVariables({ kube_oidc_auth: true, kube_oidc_url: ISSUER });
    expect(cluster.kubernetes).toBeUndefined();
    expect(notes).toContain("needs both");
  });
});

test.each([
  [{}, { usernamePrefix: `${ISSUER}#` }],
  [{ "oidc-username-claim": "email" }, { usernameClaim: "email", usernamePrefix: "" }],
  [
    { "oidc-username-prefix": "-", "oidc-groups-claim": "g" },
    { usernamePrefix: "", groupsClaim: "g", groupsPrefix: "" },
  ],
  [
    { "oidc-username-prefix": "a:", "oidc-groups-prefix": "b:" },
    { usernamePrefix: "a:", groupsPrefix: "b:" },
  ],
])("with the OIDC flags %j, users and groups keep their names", async (flags, expected) => {
  const extraArgs = { "oidc-issuer-url": ISSUER, "oidc-client-id": "k8s", ...flags };
  const { cluster } = await importRke({ services: { "kube-api": { extra_args: extraArgs } } });
  expect(cluster.kubernetes.oidc).toEqual({ issuerUrl: ISSUER, clientId: "k8s", ...expected });
});

test("RKE: stub domains and logins", async () => {
  const { cluster } = await importRke({
    dns: { stubdomains: { "corp.example.org": ["192.0.2.53:5353"] } },
    private_registries: [{ user: "ops", password: "hunter2" }],
  });
  expect(cluster.dns.zones).toEqual({ "corp.example.org": ["192.0.2.53:5353"] });
  expect(cluster.registries).toEqual({
    "docker.io": { username: "ops", password: { env: "REGISTRY_PASSWORD_DOCKER_IO" } },
  });
});

test("RKE2: each node's flags, registries.yaml and the manifests directory", async () => {
  const kubeVip = { template: { spec: buildKubeVipPod({ cp_enable: "true", address: "192.0.2.50" }) } };
  const valuesContent = "providers: { kubernetesGateway: { enabled: true } }";
  const { cluster, notes } = await importValid("rke2", {
    "server/config.yaml": "node-ip: 192.0.2.1\ningress-controller: traefik\nkubelet-arg: [v=2]",
    "agent/config.yaml": "server: https://a\nnode-ip: 192.0.2.2\nkubelet-arg: [v=2, max-pods=250, provider-id=vm://2]",
    "registries.yaml": stringify({
      mirrors: {
        "docker.io": { endpoint: ["mirror.example.org"] },
        "quay.io": { endpoint: ["https://mirror.example.org"], rewrite: { "^(.*)": "quay/$1" } },
        "*": { endpoint: ["https://mirror.example.org"] },
      },
      configs: { "mirror.example.org": { auth: { username: "ops", password: "hunter2" } } },
    }),
    "server/manifests/template.yaml": "a: [",
    "server/manifests/all.yaml": formatDocuments(
      buildObject("DaemonSet", "kube-vip-ds", { spec: kubeVip }),
      buildObject("ConfigMap", "kubevip", { data: { "range-global": POOL } }),
      buildObject("HelmChartConfig", "rke2-traefik", { spec: { valuesContent } }),
    ),
  });
  expect(cluster).toMatchObject({
    nodes: [{ address: "192.0.2.2", providerId: "vm://2" }, { address: "192.0.2.1" }],
    kubernetes: { virtualIp: "192.0.2.50" },
    loadBalancer: { addresses: [POOL] },
    ingress: { gatewayApi: true },
    registries: { "docker.io": { mirrors: ["https://mirror.example.org"] }, "mirror.example.org": { username: "ops" } },
  });
  expect([cluster, ...cluster.nodes].map(({ overrides }) => overrides)).toEqual([
    { kubeletArgs: { v: "2" } },
    { kubelet: { maxPods: 250 } },
    undefined,
  ]);
  expect(Object.keys(cluster.registries)).toHaveLength(2);
  expect(notes).toMatch(/does not rewrite.*has no wildcard/s);
});

test("k0sctl: worker profiles and files", async () => {
  const files = [
    { src: "files/limits.conf", dstDir: "/etc/example", perm: "0600" },
    { src: "images.tar", dstDir: "/var/lib/k0s/images" },
  ];
  const hosts = [
    { role: "controller", ssh: { address: "192.0.2.1" } },
    { role: "worker", ssh: { address: "192.0.2.2" }, installFlags: ["--profile=large"], files },
  ];
  const config = { spec: { workerProfiles: [{ name: "large", values: { maxPods: 250, podPidsLimit: 500 } }] } };
  const { cluster, notes } = await importValid(
    "k0sctl",
    stringify({ apiVersion: "k0sctl.k0sproject.io/v1beta1", kind: "Cluster", spec: { hosts, k0s: { config } } }),
  );
  expect(cluster.nodes.map(({ overrides, files }) => [overrides, files])).toEqual([
    [undefined, undefined],
    [
      { kubelet: { maxPods: 250, podPidsLimit: 500 } },
      [{ path: "/etc/example/limits.conf", source: "files/limits.conf", mode: "0600" }],
    ],
  ]);
  expect(notes).toContain("files[1]: not carried over");
});

test("kubeadm: the objects of a running cluster, and each node's flags", async () => {
  const Corefile = `.:53 {\n  cache 30 {\n    denial 5\n  }\n  forward . /etc/resolv.conf\n}
corp.example.org:53 lab.example.org {\n  forward . 192.0.2.53 192.0.2.54 {\n    policy sequential\n  }\n}
secure.example.org {\n  forward . tls://192.0.2.55\n}\n`;
  const localPath = JSON.stringify({ nodePathMap: [{ paths: ["/srv/volumes"] }] });
  const kubeletExtraArgs = { "node-ip": "192.0.2.2", "provider-id": "vm://2", "max-pods": "250" };
  const { cluster, notes } = await importValid(
    "kubeadm",
    formatDocuments(
      { kind: "ClusterConfiguration", controlPlaneEndpoint: "192.0.2.50:6443" },
      { kind: "InitConfiguration", localAPIEndpoint: { advertiseAddress: "192.0.2.1" } },
      { kind: "JoinConfiguration", nodeRegistration: { kubeletExtraArgs } },
      buildObject("Pod", "kube-vip", { spec: buildKubeVipPod({ cp_enable: "true", vip_address: "192.0.2.50" }) }),
      buildObject("IPAddressPool", "lan", { spec: { addresses: [POOL] } }),
      buildObject("IPAddressPool", "routed", { spec: { addresses: ["203.0.113.0/24"] } }),
      buildObject("BGPAdvertisement", "a", { spec: { ipAddressPools: ["routed"] } }),
      buildObject("ConfigMap", "coredns", { data: { Corefile } }),
      buildObject("ConfigMap", "local-path-config", { data: { "config.json": localPath } }),
      buildObject("GatewayClass", "a", {}),
    ),
  );
  const resolvers = ["192.0.2.53", "192.0.2.54"];
  expect(cluster.kubernetes).toEqual({ virtualIp: "192.0.2.50" });
  expect(cluster.dns).toEqual({ zones: { "corp.example.org": resolvers, "lab.example.org": resolvers } });
  expect(cluster).toMatchObject({
    nodes: [{}, { providerId: "vm://2", overrides: { kubelet: { maxPods: 250 } } }],
    loadBalancer: { addresses: [POOL] },
    storage: { localPath: { enabled: true, directory: "/srv/volumes" } },
    ingress: { gatewayApi: true },
  });
  expect(notes).toContain('"secure.example.org" is omitted');
});

test("Cluster API: the control plane's kubelet flags stay off the workers", async () => {
  const [kind, name] = ["RKE2ControlPlane", "a"];
  const spec = {
    agentConfig: { kubelet: { extraArgs: ["max-pods=30"] } },
    privateRegistriesConfig: { mirrors: { "docker.io": { endpoint: ["https://mirror.example.org"] } } },
  };
  const { cluster } = await importFixture(
    "capa",
    formatDocuments(
      {
        ...buildObject("Cluster", name, { spec: { controlPlaneRef: { kind, name } } }),
        apiVersion: "cluster.x-k8s.io/v1",
      },
      buildObject("AWSCluster", name, { spec: { region: "eu-north-1" } }),
      buildObject(kind, name, { spec }),
    ),
    { controlPlanes: ["192.0.2.1"], workers: ["192.0.2.2"] },
  );
  expect(cluster.nodes.map(({ overrides }) => overrides)).toEqual([{ kubelet: { maxPods: 30 } }, undefined]);
  expect(cluster.registries).toEqual({ "docker.io": { mirrors: ["https://mirror.example.org"] } });
});

test("Terraform: addresses and provider IDs", async () => {
  const outputs = {
    nodes: { value: [{ address: "192.0.2.1", roles: ["control-plane", "worker"], provider_id: "vm://1" }] },
    virtual_ip: { value: "192.0.2.50" },
    load_balancer_addresses: { value: [POOL] },
  };
  expect((await importValid("terraform", JSON.stringify(outputs))).cluster).toMatchObject({
    nodes: [{ providerId: "vm://1" }],
    kubernetes: { virtualIp: "192.0.2.50" },
    loadBalancer: { addresses: [POOL] },
  });
});
