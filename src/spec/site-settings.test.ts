import { describe, expect, it } from "vitest";
import { parseSpec, validateMerged } from "../blueprint/validate.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "./testing.ts";

const OIDC = { issuerUrl: "https://id.example.org", clientId: "kubernetes" };
const LOGIN = { username: "ops", password: { env: "PASSWORD" } };
const CHART = { name: "a", chart: "a", version: "1.0.0", ...LOGIN };
const IPV6_NETWORK = { podCidrs: "fd00:1::/56", serviceCidrs: "fd00:2::/112" };
const DISABLE_IPV6 = "net.ipv6.conf.all.disable_ipv6";
const withFile = (path: string, rest = {}) => ({ hosts: { files: [{ path, source: "a", ...rest }] } });
const withSysctl = (key: string, value: unknown = 1) => ({ hosts: { sysctls: { [key]: value } } });
const withNode = (fields: object) => ({ nodes: [{ ...CONTROL_PLANE, ...fields }] });
const withCri = (cri: object) => ({ containerd: { plugins: { "io.containerd.grpc.v1.cri": cri } } });
const withApiServerFlag = (name: string, value: unknown) => ({
  overrides: { kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name, value }] } } } },
});

it.each<[object, string]>([
  [withFile("etc/a"), '"etc/a" is not the absolute path of a file'],
  [withFile("/etc/a/../hawser/b"), "is not the absolute path of a file"],
  [withFile("/etc//hawser/./agent.json"), "/etc/hawser/agent.json is in a directory of Hawser's own"],
  [withFile("/etc/containerd/config.toml"), "is written by Hawser. Remove it and use overrides."],
  [withFile("/var/lib/kubelet/config.json"), "is managed by Hawser and the kubelet"],
  [withFile("/etc/kubernetes/pki/ca.crt"), "is among the cluster's keys"],
  [withFile("/usr/local/bin/kubelet"), "is among the executables that Hawser installs"],
  [withFile("/root/.ssh/authorized_keys"), "is needed for Hawser's login"],
  [withFile("/proc/sys/kernel/panic"), "use sysctls"],
  [withFile("/etc/cni/net.d/00-a.conflist"), "would compete with the network plugin's configuration"],
  [withFile("/etc/a", { mode: "0666" }), "0666 lets every user rewrite the file"],
  [withNode({ files: Array(2).fill({ path: "/a", source: "a" }) }), "nodes[0].files[1].path: /a is listed twice"],
  [withSysctl("net.ipv4.ip_forward"), "is set by Hawser, since pod traffic depends on it"],
  [withSysctl("net/ipv4/ip_forward"), "is not a valid sysctl key"],
  [withSysctl("net.a.//.b"), "is not a valid sysctl key"],
  [withSysctl("net.core.somaxconn", "1\nkernel.panic = 1"), "is not a sysctl value"],
  [withSysctl("net.ipv4.tcp_sack", true), "A boolean is 1 or 0"],
  [withSysctl("net.netfilter.nf_conntrack_max"), "use overrides.kubeProxy.conntrack"],
  [withNode({ sysctls: { "kernel.panic": 1 } }), "kernel.panic has a value that the kubelet requires"],
  [{ hosts: { modules: ["--force a"] } }, "is not a valid module name"],
  [
    withNode({ overrides: { kubelet: { clusterDNS: [] } } }),
    "nodes[0].overrides.kubelet.clusterDNS: clusterDNS cannot",
  ],
  [withNode({ overrides: { kubeletArgs: { "node-ip": "a" } } }), "node-ip cannot be overridden"],
  [withNode({ overrides: { containerd: { root: null } } }), "nodes[0].overrides.containerd.root: TOML has no empty"],
  [withNode({ overrides: { kubelet: { cgroupDriver: "cgroupfs" } } }), "the kubelet's cgroup driver is cgroupfs"],
  [withNode({ overrides: { kubelet: { maxPods: 300 } } }), "has addresses for 253 pods, but cp-1 accepts 300"],
  [
    { nodes: [CONTROL_PLANE, { address: "198.51.100.21" }].map((node) => ({ ...node, providerId: "a" })) },
    "a is also the providerId of nodes[0]",
  ],
  [{ overrides: { kubeProxy: { a: { env: "A" } } } }, "kube-proxy's configuration is a ConfigMap"],
  [{ overrides: { kubelet: { env: "A" } } }, "a secret stands for one value"],
  [{ overrides: { kubeletArgs: { a: { env: "lower" } } } }, "the name of a secret's variable is in upper case"],
  [withApiServerFlag("service-account-issuer", { env: "A" }), "the issuer is part of every token"],
  [{ dns: { zones: { "a.cluster.local": "192.0.2.53" } } }, "CoreDNS answers for all of cluster.local itself"],
  [{ dns: { zones: { "example.org": "127.0.0.1:5353" } } }, "127.0.0.1 is the pod itself"],
  [{ dns: { zones: { "example.org": "10.96.0.10" } } }, "10.96.0.10 is dns.address"],
  [{ dns: { zones: { "example.org {": "192.0.2.53" } } }, "is not a DNS name"],
  [{ kubernetes: { oidc: { ...OIDC, issuerUrl: "http://id.example.org" } } }, "is not an https URL"],
  [
    { kubernetes: { oidc: OIDC }, ...withApiServerFlag("oidc-client-id", "a") },
    "cannot be combined with kubernetes.oidc",
  ],
  [{ kubernetes: { oidc: { ...OIDC, groupsClaim: "groups", groupsPrefix: "" } } }, "system:masters has full access"],
  [
    { registries: { "docker.io": { mirrors: "https://ops:a@m.example.org" } } },
    "credentials cannot be part of the address",
  ],
  [
    { registries: { "docker.io": { mirrors: "http://m.example.org" }, "m.example.org": LOGIN } },
    "the password for m.example.org would be sent over plain HTTP",
  ],
  [
    { registries: { "quay.io": { caFile: "a" } }, overrides: withCri({ registry: { config_path: "/a" } }) },
    "containerd would not read the mirrors and CAs of registries",
  ],
  [
    { registries: { "docker.io": { mirrors: "https://m.example.org:443" }, "m.example.org:443": LOGIN } },
    "would not get the login or CA of m.example.org:443",
  ],
  [
    { kubernetes: { oidc: { ...OIDC, issuerUrl: "https://id.example.org/a/.well-known/openid-configuration" } } },
    "is the discovery document's URL",
  ],
  [{ kubernetes: { oidc: { ...OIDC, requiredClaims: { email_verified: true } } } }, "compares only string claims"],
  [{ kubernetes: { oidc: { ...OIDC, usernamePrefix: "-" } } }, "is a literal prefix"],
  [
    { network: IPV6_NETWORK, ...withNode({ address: "2001:db8::1", sysctls: { [DISABLE_IPV6]: 1 } }) },
    "would remove the IPv6 addresses",
  ],
  [{ addons: [{ ...CHART, repo: "http://example.org", sha256: "0".repeat(64) }] }, "could read the password"],
  [{ addons: [{ ...CHART, repo: "https://example.org", password: undefined }] }, "a username but no password"],
])("%j is reported", (sections, text) => {
  expect(listProblems(buildClusterInput(sections))).toEqual([expect.stringContaining(text)]);
});

it.each([
  withFile("/var/lib/kubelet/seccomp/audit.json"),
  withFile("/etc/systemd/system/kubelet.service.d/20-own.conf"),
  withSysctl("net.ipv4.conf.eth0/100.rp_filter", 2),
  withSysctl(DISABLE_IPV6),
  { network: IPV6_NETWORK, ...withNode({ address: "2001:db8::1", sysctls: { [DISABLE_IPV6]: 0 } }) },
  { registries: { "docker.io": { mirrors: "https://m.example.org:443" }, "m.example.org": LOGIN } },
  withApiServerFlag("external-hostname", { file: "name" }),
  { overrides: withCri({ registry: { configs: { "example.org": { auth: LOGIN } } } }) },
  { dns: { zones: { local: ["2001:db8::53", "[2001:db8::53]:5353"] } } },
])("%j is valid", (sections) => expect(listProblems(buildClusterInput(sections))).toEqual([]));

it("reports an invalid shared override once, not for each node that has its own", () => {
  const sections = { ...withNode({ overrides: { kubelet: { maxPods: 50 } } }), overrides: { kubelet: { port: 1 } } };
  expect(listProblems(buildClusterInput(sections))).toEqual([expect.stringMatching(/^overrides.kubelet.port: /)]);
});

describe("a secret's file in overrides", () => {
  it("is relative to the cluster file", () => {
    const overrides = { kubelet: { a: { file: "secret" }, b: { file: "kept", c: 1 } } };
    const spec = parseSpec(buildClusterInput({ ...withNode({ overrides }), overrides }), { baseDir: "/base" });
    const expected = { a: { file: "/base/secret" }, b: overrides.kubelet.b };
    expect([spec.overrides.kubelet, spec.nodes[0]?.overrides?.kubelet]).toEqual([expected, expected]);
  });

  it("replaces an earlier file's variable", () => {
    const { spec } = validateMerged([
      { file: "/a/1.yaml", text: JSON.stringify(buildClusterInput({ overrides: { kubelet: { a: { env: "A" } } } })) },
      { file: "/b/2.yaml", text: "overrides: { kubelet: { a: { file: secret } } }" },
    ]);
    expect(spec?.overrides.kubelet).toEqual({ a: { file: "/b/secret" } });
  });
});
