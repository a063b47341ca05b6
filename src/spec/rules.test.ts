import { expect, test } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { EXAMPLE_HOST_KEY } from "./fields/ssh.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "./testing.ts";

const withNode = (fields) => ({ nodes: [{ ...CONTROL_PLANE, ...fields }] });
const withSecondNode = (fields, first = {}) => ({
  nodes: [
    { ...CONTROL_PLANE, ...first },
    { address: "198.51.100.12", ...fields },
  ],
});
const withNetwork = (fields) => ({ network: fields });
const withKubeadmOverride = (clusterConfiguration) => ({ overrides: { kubeadm: { clusterConfiguration } } });
const DUAL_STACK = withNetwork({
  podCidrs: ["10.244.0.0/16", "fd00:10::/48"],
  serviceCidrs: ["10.96.0.0/12", "fd00:96::/112"],
});
const IPV6 = { podCidrs: "fd00:10::/48", serviceCidrs: "fd00:96::/112" };
const THREE_CONTROL_PLANES = {
  nodes: [1, 2, 3].map((n) => ({ ...CONTROL_PLANE, name: `cp-${n}`, address: `198.51.100.${n}` })),
};

// Each case is the smallest valid cluster with one change, and produces exactly one problem.
test.each([
  [{ nodes: [] }, "nodes: the list is empty"],
  [withNode({ roles: ["worker"] }), "nodes: no node is a control plane"],
  [withNode({ roles: ["master"] }), 'Did you mean "control-plane"?'],
  [withNode({ roles: ["control-plane"] }), "warning nodes: no node is a worker"],
  [withSecondNode({ roles: "control-plane" }), "warning nodes: 2 control planes survive no more failures than 1"],
  [withSecondNode({ name: "cp-1" }), "nodes[1].name: cp-1 is also the name of nodes[0]"],
  [withSecondNode({ address: "198.51.100.11" }), "nodes[1].address: 198.51.100.11 is also the address of nodes[0]"],
  [
    withSecondNode({ internalAddress: "198.51.100.11" }),
    "nodes[1].internalAddress: 198.51.100.11 is also the internalAddress",
  ],
  [withSecondNode({ index: 0 }, { index: 0 }), "nodes[1].index: 0 is also the index of nodes[0]"],
  [withSecondNode({ hostKey: EXAMPLE_HOST_KEY }, { hostKey: EXAMPLE_HOST_KEY }), "has the same host key as cp-1"],
  [withSecondNode({ labels: { "node-role.kubernetes.io/control-plane": "" } }), "as a control plane"],
  [withNode({ address: "127.0.0.1" }), "other nodes cannot reach cp-1 at 127.0.0.1"],
  [withNode({ address: "-oProxyCommand=x" }), "is not an IP address, DNS name or ssh_config alias"],
  [withNode({ address: "a%h" }), "is not an IP address, DNS name or ssh_config alias"],
  [withNode({ address: "root@cp" }), "in their own fields"],
  [withNode({ address: "198.051.100.11" }), "without leading zeros"],
  [withNode({ address: "198.51.100.11/24" }), "Leave out the prefix length: 198.51.100.11"],
  [withNode({ name: "CP_1" }), "such as cp-1"],
  [withNode({ labels: { "a b": "c" } }), 'nodes[0].labels["a b"]: "a b" is not a valid key'],
  [withNode({ labels: { a: "b c" } }), '"b c" is not a valid value'],
  [withNode({ taints: "gpu=true" }), "is not a taint"],
  [withSecondNode({ taints: ["a=1:NoSchedule", "a=2:NoSchedule"] }), "a is tainted NoSchedule twice"],
  [withNode({ hostKey: EXAMPLE_HOST_KEY.slice(0, -4) }), "not one complete public host key"],
  [withNode({ user: "ops" }), 'Did you mean to put it under "ssh"?'],
  [{ ssh: { user: "a;id" } }, "is not a valid user name"],
  [withNetwork({ podCIDRs: "10.32.0.0/14" }), 'Did you mean "podCidrs"?'],
  [withNetwork({ cni: "calico" }), 'Did you mean "plugin"?'],
  [{ ingress: { controller: "nginx" } }, 'Did you mean "traefik"?'],
  [withNetwork({ podCidrs: "172.32.0.0/16" }), "warning network.podCidrs[0]: 172.32.0.0/16 is a public range"],
  [{ firewall: { joinCidrs: "0.0.0.0/0" } }, "warning firewall.joinCidrs[0]: 0.0.0.0/0 treats every address as a node"],
  [{ firewall: { mode: "off", apiCidrs: "10.0.0.0/8" } }, "warning firewall.apiCidrs: the firewall is off"],
  [{ overrides: { kubelet: { cgroupDriver: "cgroupfs" } } }, "is cgroupfs but containerd's is systemd"],
  [
    { addons: [{ name: "a", path: "chart", values: { auth: { adminPassword: "hunter2", mountToken: true } } }] },
    "warning addons[0].values.auth.adminPassword: this looks like a secret",
  ],
  [withNetwork({ podCidrs: "192.168.5.0/16" }), "it really means 192.168.0.0/16"],
  [
    withNode({ address: "10.244.1.1" }),
    "contains 10.244.1.1, the address of cp-1 (network.podCidrs is not set, so this is its default). Set network.podCidrs to a range that your networks do not use, such as 10.128.0.0/16",
  ],
  [withNode({ internalAddress: "10.100.0.1" }), "network.serviceCidrs[0]: 10.96.0.0/12 contains 10.100.0.1"],
  [{ ssh: { bastion: "10.244.0.1" } }, "contains 10.244.0.1, the bastion"],
  [{ kubernetes: { endpoint: "10.96.5.5" } }, "contains 10.96.5.5, from kubernetes.endpoint"],
  [{ artifacts: { proxy: { url: "http://10.244.0.9:3128" } } }, "contains 10.244.0.9, from artifacts.proxy"],
  [{ dns: { upstreams: "10.96.0.10" } }, "contains 10.96.0.10, from dns.upstreams"],
  [
    withNetwork({ podCidrs: "10.0.0.0/8", serviceCidrs: "10.96.0.0/12" }),
    "10.96.0.0/12 overlaps the pod range 10.0.0.0/8",
  ],
  [
    withNetwork({ podCidrs: "10.100.0.0/16" }),
    "network.podCidrs[0]: 10.100.0.0/16 overlaps the default Service range 10.96.0.0/12. Change network.podCidrs, or set",
  ],
  [withNetwork({ serviceCidrs: "10.244.0.0/20" }), "overlaps the default pod range 10.244.0.0/16"],
  [withSecondNode({ taints: "a:NoExecute" }, { taints: "edge=:NoSchedule" }), "nodes: no node can run CoreDNS"],
  [withNetwork({ podCidrs: "169.254.0.0/16" }), "overlaps the link-local addresses"],
  [
    { ...THREE_CONTROL_PLANES, ...withNetwork({ podCidrs: "10.244.0.0/23" }) },
    "only 2 of the 3 nodes. Use a /22 pod range or nodePrefix 25",
  ],
  [withNode({ index: 256 }), "no /24 subnet at index 256. Indexes start at 0; use 255 or less"],
  [withNetwork({ podCidrs: "10.244.0.0/25" }), "a node's /24 is larger than the whole of 10.244.0.0/25"],
  [withNetwork({ podCidrs: "10.128.0.0/9", nodePrefix: 26 }), "17 bits longer than 10.128.0.0/9"],
  [withNetwork({ nodePrefix: 31 }), "leaves a node too few addresses"],
  [
    withNetwork({ nodePrefix: 26 }),
    "warning network.nodePrefix[0]: a /26 has addresses for 61 pods, but a node accepts 110",
  ],
  [withNetwork({ nodePrefix: [24, 64] }), "there are 2 prefixes for 1 pod range"],
  [withNetwork({ serviceCidrs: "10.96.0.0/11" }), "too large for a Service range"],
  [withNetwork({ serviceCidrs: "10.96.0.0/30" }), "too small for a Service range"],
  [withNetwork({ podCidrs: ["10.1.0.0/16", "10.2.0.0/16"] }), "are of the same family"],
  [withNetwork({ serviceCidrs: "fd00:96::/112" }), "Services are IPv6, but pods are IPv4"],
  [{ ...DUAL_STACK, ...withNode({ internalAddress: ["fd00::1", "192.0.2.1"] }) }, "but the primary family is IPv4"],
  [DUAL_STACK, "warning nodes[0].internalAddress: cp-1 has no IPv6 address"],
  [withNode({ internalAddress: ["192.0.2.1", "192.0.2.2"] }), "cp-1 has two IPv4 addresses"],
  [{ ...withNode({ address: "cp" }), ...withNetwork({ ...IPV6, mtu: 1200 }) }, "IPv6 does not run on an MTU of 1200"],
  [withNetwork({ interface: "eth1", interfaceRegex: "eth." }), "Keep either interface or interfaceRegex"],
  [withNetwork({ interface: "eth 1" }), "is not a valid interface name"],
  [withNetwork({ interfaceRegex: "eth(" }), "is not a regular expression"],
  [withNetwork({ nodePortRange: "10250-10255" }), "includes TCP 10250 (the kubelet port)"],
  [withNetwork({ port: 31000 }), "30000-32767 includes UDP 31000 (the tunnel)"],
  [{ ssh: { port: 30022 } }, "includes TCP 30022 (SSH)"],
  [{ ssh: { port: 6443 } }, "ssh.port: TCP 6443 is needed for the API port"],
  [withNetwork({ nodePortRange: "30000-40000" }), "warning network.nodePortRange: 30000-40000 overlaps 32768-60999"],
  [withNetwork({ nodePortRange: "32767-30000" }), "ends before it starts"],
  [{ dns: { address: "10.43.0.10" } }, "10.43.0.10 is outside the Service range 10.96.0.0/12"],
  [{ dns: { address: "10.96.0.1" } }, "belongs to the API's own Service"],
  [{ dns: { address: "10.111.255.255" } }, "is the first or last address of 10.96.0.0/12"],
  [{ dns: { upstreams: "127.0.0.53" } }, "CoreDNS would forward queries to itself"],
  [{ kubernetes: { kubeconfigMode: "0644" } }, "warning kubernetes.kubeconfigMode"],
  [{ kubernetes: { kubeconfigMode: "0666" } }, "lets every user rewrite the kubeconfig"],
  [{ kubernetes: { kubeconfigMode: 0o600 } }, "384 looks like mode 0600"],
  [{ kubernetes: { endpoint: "https://api.example.org" } }, "could mean port 443 or 6443"],
  [
    { ...THREE_CONTROL_PLANES, kubernetes: { endpoint: "198.51.100.1" } },
    "warning kubernetes.endpoint: 198.51.100.1 is cp-1 itself",
  ],
  [{ artifacts: { registry: { host: "r.example.org", username: "me" } } }, "there is a username but no password"],
  [{ artifacts: { registry: { host: "https://r.example.org" } } }, "without https://"],
  [{ artifacts: { images: { pause: "r.example.org:5000/pause" } } }, "is not a full image reference with a tag"],
  [{ artifacts: { images: { etcd: "r.example.org/my-etcd:3" } } }, "does not end in /etcd:TAG"],
  [withKubeadmOverride({ networking: { podSubnet: "10.1.0.0/16" } }), "use network.podCidrs"],
  [withKubeadmOverride({ etcd: { external: {} } }), "etcd runs on every control plane"],
  [withKubeadmOverride({ apiServer: { certSANs: ["a.example.org"] } }), "use kubernetes.sans"],
  [withKubeadmOverride({ apiServer: { certSANs: null } }), "use kubernetes.sans"],
  [withKubeadmOverride({ apiServer: null }), "clusterConfiguration.apiServer: expected a mapping"],
  [withKubeadmOverride({ apiServer: { extraArgs: [{ name: "tls-cert-file", value: "/a" }] } }), "use kubernetes.sans"],
  [withKubeadmOverride({ etcd: null }), "clusterConfiguration.etcd: expected a mapping"],
  [
    withKubeadmOverride({ etcd: { local: { extraArgs: [{ name: "initial-cluster-state", value: "new" }] } } }),
    "cannot be overridden",
  ],
  [
    withKubeadmOverride({ apiServer: { extraArgs: [{ name: "service_node_port_range", value: "1-2" }] } }),
    "use network.nodePortRange",
  ],
  [withKubeadmOverride({ apiServer: { extraArgs: { v: "2" } } }), "takes extraArgs as a list"],
  [withKubeadmOverride({ scheduler: { extraArgs: [{ name: "v", value: 2 }] } }), "both as text"],
  [{ overrides: { kubelet: { clusterDNS: ["1.1.1.1"] } } }, "use dns.address"],
  [{ overrides: { kubeletArgs: { "node-ip": "192.0.2.1" } } }, "use nodes[].internalAddress"],
  [{ overrides: { kubeletArgs: { "--v": "2" } } }, "without the leading dashes"],
  [{ overrides: { kubeletArgs: { v: "2\nExecStart=x" } } }, "line break"],
  [{ overrides: { kubeProxy: { mode: "ipvs" } } }, "use network.kubeProxy"],
  [{ overrides: { containerd: { version: 3 } } }, "version 2 of config.toml"],
  [{ overrides: { containerd: { debug: null } } }, "TOML has no empty value"],
])("%j", (sections, problem) => {
  expect(listProblems(buildClusterInput(sections))).toEqual([expect.stringContaining(problem)]);
});

test.each([
  [
    "dual-stack",
    { ...DUAL_STACK, ...withNode({ internalAddress: ["192.0.2.1", "2001:DB8::1"] }) },
    { network: { nodePrefix: [24, 64] } },
  ],
  [
    "IPv6 only",
    { ...withNetwork(IPV6), ...withNode({ address: "2001:db8:0::1" }) },
    { dns: { address: "fd00:96::a" } },
  ],
  [
    "hosts behind forwarded ports",
    withSecondNode(
      { address: "127.0.0.1", internalAddress: "192.0.2.2", ssh: { port: 30002 } },
      { address: "127.0.0.1", internalAddress: "192.0.2.1" },
    ),
    { nodes: [{ name: "cp-1" }, { ssh: { port: 30002 } }] },
  ],
  ["a tunnel on a UDP port whose number is in use for TCP", withNetwork({ port: 6443 }), { network: { port: 6443 } }],
  [
    "an endpoint without a port",
    { kubernetes: { endpoint: "2001:db8::5" } },
    { kubernetes: { endpoint: "[2001:db8::5]:6443" } },
  ],
  [
    "a known_hosts line",
    withNode({ hostKey: `cp-1 ${EXAMPLE_HOST_KEY} root@cp-1` }),
    { nodes: [{ hostKey: EXAMPLE_HOST_KEY }] },
  ],
  [
    "a mirror with a trailing slash",
    { artifacts: { mirrors: { node: "HTTP://Mirror:8080/node/" } } },
    { artifacts: { mirrors: { node: "http://mirror:8080/node" } } },
  ],
])("%s is valid", (_, sections, expected) => {
  expect(listProblems(buildClusterInput(sections))).toEqual([]);
  expect(parseSpec(buildClusterInput(sections))).toMatchObject(expected);
});

test.each(["a:PreferNoSchedule", "CriticalAddonsOnly=true:NoExecute"])(
  "CoreDNS runs despite the taint %s",
  (taints) => {
    expect(listProblems(buildClusterInput(withNode({ taints })))).toEqual([]);
  },
);
