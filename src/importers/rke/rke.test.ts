import { expect, test } from "vitest";
import { stringify } from "yaml";
import { importFixture, readFixture } from "../testing.ts";

const NODE = { address: "192.0.2.1", user: "ops", role: ["controlplane", "etcd", "worker"] };
const importRkeSections = (sections, options?) =>
  importFixture("rke", stringify({ nodes: [NODE], ...sections }), options);
const buildFlagSections = (service, extra_args) => ({ services: { [service]: { extra_args } } });
const buildApiServerOverrides = (extraArgs) => ({
  overrides: { kubeadm: { clusterConfiguration: { apiServer: { extraArgs } } } },
});

test("imports a complete file", async () => {
  const { cluster, stderr, ok } = await importFixture("rke", readFixture("rke.yml"));
  expect(ok).toBe(true);
  expect(cluster).toEqual({
    apiVersion: "hawser/v1",
    name: "shop-prod",
    ssh: {
      user: "ops",
      key: "~/.ssh/shop",
      bastion: { address: "jump.example.org", user: "jump", key: "~/.ssh/shop" },
    },
    nodes: [
      { name: "cp-1", address: "203.0.113.1", internalAddress: "10.0.0.1", roles: ["control-plane"] },
      {
        name: "203.0.113.2",
        address: "203.0.113.2",
        roles: ["worker"],
        labels: { ssd: "true", rack: "1.10" },
        taints: ["gpu:NoSchedule"],
        ssh: { port: 2222 },
      },
    ],
    kubernetes: { version: "1.32.4", sans: ["api.example.org"] },
    network: {
      plugin: "flannel",
      podCidrs: ["10.60.0.0/16"],
      serviceCidrs: ["10.50.0.0/16"],
      nodePrefix: [25],
      nodePortRange: "30000-31000",
      port: 4789,
      vni: 4096,
      interface: "eth1",
      kubeProxy: "iptables",
      flannel: { networkPolicy: false },
    },
    ingress: { controller: "traefik", mode: "hostPort", httpPort: 8080, nginxClass: true },
    addons: [
      { name: "metrics", url: "https://example.org/v1/Metrics.yaml" },
      { name: "metrics-2", path: "./addons/metrics.yaml" },
    ],
    upgrade: { maxUnavailableWorkers: "25%", drain: { timeoutSeconds: 90, evictUnmanaged: true } },
    backup: { everyHours: 4, keep: 12 },
    metricsServer: { enabled: true },
    artifacts: { registry: { host: "registry.example.org", username: "pull", password: { env: "REGISTRY_PASSWORD" } } },
    overrides: {
      ...buildApiServerOverrides([{ name: "event-ttl", value: "2h" }]).overrides,
      kubelet: { failSwapOn: false },
    },
  });
  expect(stderr).toEqual(
    [
      "nodes[2]: 203.0.113.3 is etcd-only, and is omitted",
      "ingress-nginx is retired",
      "flannel enforces no NetworkPolicy",
      "private_registries[0].password: not carried over",
      "private_registries[0]: the registry must now serve",
      'cluster_name: "Shop_Prod" is not a valid cluster name',
    ].map((text) => expect.stringContaining(text)),
  );
});

test.each([
  [
    {},
    {
      network: { plugin: "canal", podCidrs: ["10.42.0.0/16"], serviceCidrs: ["10.43.0.0/16"] },
      dns: { address: "10.43.0.10" },
    },
  ],
  [{ network: { plugin: "calico", mtu: 1400 } }, { network: { backend: "ipip", mtu: 1400 } }],
  [{ network: { options: { canal_flannel_backend_type: "host-gw" } } }, { network: { backend: "host-gw" } }],
  [
    { network: { canal_network_provider: { iface: "a" }, options: { canal_iface: "b" } } },
    { network: { interface: "b" } },
  ],
  [{ ingress: { network_mode: "none" } }, { ingress: { mode: "overlay" } }],
  [{ cluster_name: "Cafe\u0301 & Bär" }, { name: "cafe-bar" }],
  [{ ingress: { provider: "none" } }, { ingress: { controller: "none" } }],
  [{ kubernetes_version: "v1.20.6-rancher1-1" }, { ingress: { mode: "hostNetwork" } }],
  [
    { services: { etcd: { snapshot: true, creation: "6h", retention: "24h" } } },
    { backup: { everyHours: 6, keep: 4 } },
  ],
  [{ services: { etcd: { backup_config: { enabled: false } } } }, { backup: { everyHours: 0 } }],
  [buildFlagSections("kubelet", { "read-only-port": 0 }), { overrides: { kubeletArgs: { "read-only-port": "0" } } }],
  [
    buildFlagSections("kube-api", { "enable-admission-plugins": "AlwaysPullImages,PodSecurityPolicy" }),
    buildApiServerOverrides([{ name: "enable-admission-plugins", value: "NodeRestriction,AlwaysPullImages" }]),
  ],
])("%j is carried over", async (sections, expected) => {
  expect(await importRkeSections(sections)).toMatchObject({ ok: true, cluster: expected });
});

test.each([
  [{ network: { plugin: "weave" } }, 'network.plugin: not carried over: Hawser has no plugin "weave"'],
  [{ network: { options: { canal_flannel_backend_port: 4789 } } }, "the old cluster uses 8472"],
  [{ network: { options: { canal_flannel_backend_type: "udp" } } }, 'not "udp"'],
  [{ network: { plugin: "calico", options: { calico_cloud_provider: "aws" } } }, "options.calico_cloud_provider: not"],
  [{ kubernetes_version: "v1.30.5-rancher1-1" }, '"v1.30.5-rancher1-1" is unsupported'],
  [{ ingress: { network_mode: "hostNetwork", http_port: 81 } }, "ingress.http_port: not carried over: RKE ignores it"],
  [{ ingress: { node_selector: { app: "ingress" } } }, "no node in this file has these labels"],
  [{ ingress: null, provider: "none" }, "provider: not carried over: this top-level key is unknown"],
  [{ nodes: [{ ...NODE, ssh_key: "~/.ssh/id_rsa" }] }, "the value is a path, where RKE expects the key"],
  [{ nodes: [{ ...NODE, role: ["controlplane", "worker"] }] }, "ran no etcd and now does"],
  [{ services: { kubelet: { cluster_dns_server: "169.254.20.10" } } }, "is outside the Service range"],
  [{ cloud_provider: { name: "aws" } }, 'the cloud provider "aws"'],
  [
    buildFlagSections("kube-api", { "audit-policy-file": "/etc/audit.yaml" }),
    "audit-policy-file: not carried over: the flag refers to a file",
  ],
  [buildFlagSections("kube-api", { "advertise-address": "192.0.2.1" }), "Hawser sets this flag"],
  [buildFlagSections("kubelet", { "feature-gates": "IPv6DualStack=true" }), "a gate that it no longer has"],
  [buildFlagSections("kubelet", { "network-plugin": "cni" }), "no longer takes this flag"],
])("%j is reported, and the rest is valid", async (sections, note) => {
  expect(await importRkeSections(sections)).toMatchObject({
    ok: true,
    stderr: expect.arrayContaining([expect.stringContaining(note)]),
  });
});

test("inline add-ons are written to addonsFile, or omitted", async () => {
  const addons = "kind: ConfigMap\ndata: { url: hunter2 }\n";
  const [without, saved] = [
    await importRkeSections({ addons }),
    await importRkeSections({ addons }, { addonsFile: "addons.yaml" }),
  ];
  expect(JSON.stringify(without)).not.toContain("hunter2");
  expect(without.stderr).toContainEqual(expect.stringContaining("--save-addons"));
  expect(saved).toMatchObject({ addons, cluster: { addons: [{ name: "inline", path: "addons.yaml" }] } });
});

test("ACI is complete, with its lists unquoted and its key omitted", async () => {
  const aci_network_provider = {
    ...{
      system_id: "old",
      token: "hunter2",
      apic_user_name: "k8s",
      apic_user_key: "hunter2",
      apic_user_crt: "hunter2",
    },
    ...{ apic_hosts: ['"192.0.2.200","192.0.2.201"'], l3out_external_networks: ['"default"'], l3out: "out" },
    ...{ encap_type: "vxlan", vrf_name: "vrf", vrf_tenant: "common", aep: "aep", node_subnet: "192.0.2.1/24" },
    ...{ extern_dynamic: "10.3.0.1/24", extern_static: "10.4.0.1/24", node_svc_subnet: "10.5.0.1/24" },
    ...{ kube_api_vlan: "4001", service_vlan: "4003", infra_vlan: "4093" },
  };
  const result = await importRkeSections({
    network: { plugin: "aci", aci_network_provider, options: { aci_system_identifier: "new" } },
  });
  expect(result.problems).toEqual([]);
  expect(result.stderr.join()).not.toContain("subnet");
  expect(result.cluster.network.aci).toMatchObject({
    systemId: "new",
    apicHosts: ["192.0.2.200", "192.0.2.201"],
    l3outExternalNetworks: ["default"],
    kubeApiVlan: 4001,
    apicUserKey: { env: "APIC_USER_KEY" },
  });
  expect(JSON.stringify(result)).not.toContain("hunter2");
});
