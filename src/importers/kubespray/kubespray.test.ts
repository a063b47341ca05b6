import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { importCluster } from "../index.ts";
import { FIXTURES, importFixture, parseImportResult } from "../testing.ts";
import { splitWords } from "./ini.ts";
import { expandHosts } from "./patterns.ts";

const PROPERTY_OPTIONS = { seed: 8, numRuns: 200 };
const HOSTS = "[kube_control_plane]\na ansible_host=192.0.2.1\n[kube_node]\na\n";
const importWithVariables = (text) => importFixture("kubespray", { hosts: HOSTS, "group_vars/all.yml": text });

test("a directory with old group names, children, ranges, references and a bastion", async () => {
  const { cluster, stderr, ok } = parseImportResult(await importCluster("kubespray", join(FIXTURES, "kubespray")));
  const edge = { roles: ["worker"], labels: { "node-role.kubernetes.io/edge": "" } };
  expect(ok).toBe(true);
  expect(cluster).toEqual({
    apiVersion: "hawser/v1",
    name: "cluster-local",
    metricsServer: { enabled: false },
    ssh: { user: "ops", bastion: { address: "jump.example.org", user: "jump" } },
    nodes: [
      { name: "cp-1", address: "203.0.113.1", internalAddress: "10.0.0.1", roles: ["control-plane"] },
      { name: "w-01", address: "w-01.example.org", ...edge, ssh: { port: 2222 } },
      {
        name: "w-02",
        address: "w-02.example.org",
        ...edge,
        taints: ["gpu=true:NoSchedule"],
        ssh: { user: "admin", port: 2222 },
      },
    ],
    kubernetes: { version: "1.33.2" },
    network: {
      plugin: "calico",
      backend: "ipip",
      podCidrs: ["10.60.0.0/16"],
      serviceCidrs: ["10.233.0.0/18"],
      kubeProxy: "ipvs",
      calico: { crossSubnet: true },
    },
    dns: { address: "10.233.0.3", upstreams: ["192.0.2.53"] },
    ingress: { controller: "none" },
    overrides: { kubelet: { failSwapOn: false } },
  });
  for (const text of [
    "store is etcd-only",
    "ansible_password: not",
    "metallb_enabled: not",
    "kube_network_plugin: not",
  ]) {
    expect(stderr).toContainEqual(expect.stringContaining(text));
  }
});

test("INI, YAML and the JSON of ansible-inventory produce the same cluster", async () => {
  const { yaml } = await importFixture("kubespray", HOSTS);
  const groups = { kube_control_plane: { hosts: { a: null } }, kube_node: { hosts: ["a"] } };
  const hosts = { a: { ansible_host: "192.0.2.1" } };
  expect((await importFixture("kubespray", JSON.stringify({ all: { hosts, children: groups } }))).yaml).toBe(yaml);
  expect((await importFixture("kubespray", JSON.stringify({ _meta: { hostvars: hosts }, ...groups }))).yaml).toBe(yaml);
});

test("each variable location overrides the previous ones, as in Ansible", async () => {
  const locations = [
    ["hosts", "[all:vars]\nansible_user=NAME"],
    ["hosts", "[parent:vars]\nansible_user=NAME"],
    ["hosts", "[kube_node:vars]\nansible_user=NAME"],
    ["group_vars/all.yml", "ansible_user: NAME"],
    ["group_vars/k8s_cluster/1.yml", "ansible_user: NAME"],
    ["group_vars/k8s_cluster/2/x", "ansible_user: NAME"],
    ["group_vars/parent.json", '{ "ansible_user": "NAME" }'],
    ["group_vars/urgent", "ansible_user: NAME"],
    ["group_vars/boosted.yaml", "ansible_user: NAME"],
    ["group_vars/kube_node.yml", "ansible_user: NAME"],
    ["hosts", "[all]\na ansible_user=NAME"],
    ["host_vars/a.yml", "ansible_user: NAME"],
  ];
  const groups = "[parent:children]\nkube_node\n[urgent]\na\n[boosted]\na\n[boosted:vars]\nansible_group_priority=2\n";
  const files = { hosts: HOSTS + groups };
  for (const [index, [file, text]] of locations.entries()) {
    files[file] = `${files[file] ?? ""}${text.replace("NAME", `user${index}`)}\n`;
    expect((await importFixture("kubespray", files)).cluster.ssh.user).toBe(`user${index}`);
  }
});

test.each([
  ["", { network: { plugin: "calico", backend: "vxlan", podCidrs: ["10.233.64.0/18"] } }],
  ["calico_network_backend: bird", { network: { backend: "ipip" } }],
  ["calico_vxlan_mode: Never\nglobal_as_num: '65000'", { network: { backend: "bgp", calico: { asNumber: 65000 } } }],
  ["calico_ip_auto_method: interface=eth.*", { network: { interfaceRegex: "eth.*" } }],
  ["kube_network_plugin: flannel\nflannel_vxlan_port: 4789\nflannel_vxlan_vni: 9", { network: { port: 4789, vni: 9 } }],
  ["kube_network_plugin: cilium\ncilium_tunnel_mode: disabled", { network: { backend: "native" } }],
  ["kube_network_plugin: kube-ovn", { network: { plugin: "mesh" } }],
  [
    "ipv6_stack: true\nip: 192.0.2.1\nip6: 2001:db8::1",
    { nodes: [{ internalAddress: ["192.0.2.1", "2001:db8::1"] }], network: { nodePrefix: [24, 120] } },
  ],
  [
    "kube_service_addresses: 10.50.0.0/16\ncluster_name: a.test",
    { name: "a-test", dns: { address: "10.50.0.3", domain: "a.test" } },
  ],
  ["loadbalancer_apiserver: { address: 192.0.2.9, port: 8443 }", { kubernetes: { endpoint: "192.0.2.9:8443" } }],
  ["ingress_nginx_enabled: yes\ningress_nginx_host_network: true", { ingress: { mode: "hostNetwork" } }],
  [`ansible_ssh_common_args: -o ProxyCommand="ssh -W %h:%p -q me@jump"`, { ssh: { bastion: "me@jump" } }],
  [
    `ansible_ssh_common_args: -o ProxyCommand="ssh -i ~/.ssh/j -p2222 -o BatchMode=yes -W %h:%p me@jump"`,
    { ssh: { bastion: { address: "jump", user: "me", port: 2222, key: "~/.ssh/j" } } },
  ],
  ["ansible_ssh_common_args: -C -J me@jump:2222", { ssh: { bastion: "me@jump:2222" } }],
  ["upstream_dns_servers: ['192.0.2.53:53']\ndns_min_replicas: 3", { dns: { upstreams: ["192.0.2.53"], replicas: 3 } }],
  [`nets: { a: [10.8.0.0/16] }\nkube_pods_subnet: "{{ nets['a'][0] }}"`, { network: { podCidrs: ["10.8.0.0/16"] } }],
  ["ansible_become_pass: hunter2", { ssh: { sudoPassword: { env: "SUDO_PASSWORD" } } }],
  ["names: [b.test]\nsupplementary_addresses_in_ssl_keys: '{{names}}'", { kubernetes: { sans: ["b.test"] } }],
])("%j", async (text, cluster) => expect(await importWithVariables(text)).toMatchObject({ ok: true, cluster }));

test.each([
  ["a lookup", `ansible_user: "{{ lookup('pipe', 'id') }}"`],
  ["a cycle", 'ansible_user: "{{ b }}{{ b }}"\nb: "{{ ansible_user }}{{ b }}"'],
  ["a secret", 'ansible_user: "{{ db_password }}"\ndb_password: hunter2'],
])("%s is reported and not expanded", async (_, text) => {
  const { cluster, stderr } = await importWithVariables(text);
  expect(cluster.ssh).toBeUndefined();
  expect(stderr).toContainEqual(expect.stringContaining("ansible_user: not carried over: the value is a template"));
});

test.each([
  [`${HOSTS}b password = hunter2`, "input:5: a variable was expected here"],
  [`${HOSTS}b x="open`, "input:5: a quote is not closed"],
  [`${HOSTS}[a:kids]`, "input:5: this section is of an unknown type"],
  [`${HOSTS}b[9:1]`, "input:5: this is not a host name or a range"],
  [`${HOSTS}b[0:999][0:999]`, "expands to more than 10000 hosts"],
  [`${HOSTS}[x:children]\nkube_node\n[kube_node:children]\nx`, "is its own child"],
  ["[kube_control_plane]\n[kube_node]\n", "no host is a control plane or a node"],
  [{ "hosts.ini": HOSTS, "old.ini": HOSTS }, "contains several inventories"],
])("rejects invalid inventory %#", (input, message) =>
  expect(importFixture("kubespray", input)).rejects.toThrow(message),
);

test("5,000 hosts", async () => {
  const workers = Array.from({ length: 4999 }, (_, i) => `w-${i} ansible_host=172.16.${i >> 8}.${i & 255}\n`).join("");
  const text = `${HOSTS}${workers}[all:vars]\nkube_pods_subnet=10.0.0.0/11\n`;
  const result = await importFixture("kubespray", text);
  expect(result.ok).toBe(true);
  expect(result.yaml.match(/address: 172/g)).toHaveLength(4999);
});

describe("properties", () => {
  test("quoted words round-trip", async () => {
    const quoteWord = (word, isDoubleQuoted) =>
      isDoubleQuoted ? `"${word.replace(/["\\]/g, "\\$&")}"` : `'${word.replaceAll("'", "'\\''")}'`;
    const words = fc.array(fc.tuple(fc.string({ unit: fc.constantFrom(..."a =#;'\"\\\t") }), fc.boolean()));
    const property = fc.property(words, (list) => {
      const line = `${list.map(([word, isDoubleQuoted]) => quoteWord(word, isDoubleQuoted)).join(" \t")} # it's a comment`;
      expect(splitWords(line)).toEqual(list.map(([word]) => word));
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  test("a range yields each step once, zero-padded to its width", async () => {
    const property = fc.property(fc.nat(99), fc.nat(300), fc.integer({ min: 1, max: 9 }), (from, span, step) => {
      const padNumber = (number) => String(number).padStart(3, "0");
      const expected = [];
      for (let value = from; value <= from + span; value += step)
        expected.push(`n${padNumber(value)}.a`, `n${padNumber(value)}.b`);
      expect(expandHosts(`n[${padNumber(from)}:${padNumber(from + span)}:${step}].[a:b]:22`, 1)).toEqual({
        names: expected,
        port: "22",
      });
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });
});

test.each([
  [`ansible_ssh_common_args: -o ProxyCommand="nc -x socks:1080 %h %p"`, "bastion", "the proxy is not carried over"],
  [
    "kube_network_plugin: flannel\nflannel_interface_regexp: '10\\.0\\..*'",
    "interfaceRegex",
    "the pattern matches addresses",
  ],
  ["upstream_dns_servers: ['192.0.2.53:5353']", "upstreams", "is omitted"],
])("%j sets no %s, and reports the reason", async (text, field, reason) => {
  const { yaml, stderr } = await importWithVariables(text);
  expect(yaml).not.toContain(field);
  expect(stderr).toContainEqual(expect.stringContaining(reason));
});

test.each(["vault_oidc", "admin_pw", "token_prod"])("a reference to %s is not expanded", async (name) => {
  const result = await importWithVariables(
    `${name}: hunter2\nkube_kubeadm_apiserver_extra_args: { x: "{{ ${name} }}" }`,
  );
  expect(JSON.stringify(result)).not.toContain("hunter2");
});

test("a kubelet setting goes to the nodes that have it, or to the cluster if all do", async () => {
  const getMaxPods = async (group) => {
    const files = { hosts: `${HOSTS}b\n`, [`group_vars/${group}.yml`]: "kubelet_max_pods: 20" };
    const { cluster } = await importFixture("kubespray", files);
    return [cluster, ...cluster.nodes].map(({ overrides }) => overrides?.kubelet?.maxPods);
  };
  expect(await getMaxPods("kube_control_plane")).toEqual([undefined, 20, undefined]);
  expect(await getMaxPods("k8s_cluster")).toEqual([20, undefined, undefined]);
});

test("an etcd-only host gets one note", async () => {
  const { stderr } = await importFixture("kubespray", `${HOSTS}[etcd]\na\ne ansible_host=192.0.2.9 ip=192.0.2.9\n`);
  expect(stderr.filter((note) => !note.startsWith(":"))).toEqual([expect.stringContaining("e is etcd-only")]);
});
