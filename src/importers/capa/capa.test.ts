import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { importFixture, readFixture } from "../testing.ts";

const MANIFEST = readFixture("capa.yaml");

test("imports a cluster from a multi-document manifest with every rule type", async () => {
  const { cluster, stderr, ok } = await importFixture("capa", MANIFEST, { controlPlanes: ["192.0.2.1"] });
  expect(ok).toBe(true);
  expect(cluster).toMatchObject({
    name: "shop",
    nodes: [{ address: "192.0.2.1", roles: ["control-plane", "worker"] }],
    kubernetes: { version: "1.33.2", sans: ["api.example.org"] },
    network: { plugin: "calico", podCidrs: ["10.60.0.0/16"], serviceCidrs: ["10.50.0.0/16"] },
    aws: { region: "eu-west-1", vpcId: "vpc-0123456789abcdef0" },
    overrides: {
      kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name: "event-ttl", value: "2h" }] } } },
    },
  });
  expect(cluster.firewall).toEqual({
    apiCidrs: ["203.0.113.0/24"],
    nodePortCidrs: ["198.51.100.0/24"],
    additionalNodeIngressRules: [
      { description: "IP-in-IP (calico)", protocol: "4", sourceSecurityGroupRoles: ["node"] },
      { description: "ping", protocol: "58", fromPort: 128, toPort: 0, ipv6CidrBlocks: ["2001:db8::/48"] },
      { description: "peers", protocol: "-1", sourceSecurityGroupIds: ["sg-0123456789abcdef0"] },
      {
        description: "no source",
        protocol: "udp",
        fromPort: 53,
        toPort: 53,
        sourceSecurityGroupRoles: ["controlplane"],
      },
    ],
    additionalControlPlaneIngressRules: [
      { description: "both", protocol: "tcp", fromPort: 9100, toPort: 9101, sourceSecurityGroupRoles: ["node"] },
    ],
  });
  for (const text of [
    '"lb" is omitted',
    "has no supported source",
    "natGatewaysIPsSource",
    "UDP 4789",
    "Secret: not",
  ]) {
    expect(stderr).toContainEqual(expect.stringContaining(text));
  }
});

test("a List and a directory produce the same cluster", async () => {
  const items = parseAllDocuments(MANIFEST).map((document) => document.toJS());
  const files = Object.fromEntries(items.map((item, index) => [`${index}.yaml`, stringify(item)]));
  const { yaml, stderr } = await importFixture("capa", MANIFEST);
  expect(stderr).toContainEqual(expect.stringContaining("no host addresses (it asks for 3 control-plane"));
  expect((await importFixture("capa", JSON.stringify({ kind: "List", items }))).yaml).toBe(yaml);
  expect((await importFixture("capa", files)).yaml).toBe(yaml);
});

test("options.name selects one of two clusters", async () => {
  const both = `${MANIFEST}---\n${MANIFEST.replaceAll("shop", "test").replace("eu-west-1", "us-east-1")}`;
  await expect(importFixture("capa", both)).rejects.toThrow('2 clusters: "shop", "test"');
  expect((await importFixture("capa", both, { name: "test" })).cluster.aws.region).toBe("us-east-1");
});

test("a placeholder is reported, not copied", async () => {
  const { yaml, stderr } = await importFixture("capa", MANIFEST.replace("v1.33.2", `\${VERSION}`));
  expect(yaml).not.toContain("VERSION");
  expect(stderr).toContainEqual(expect.stringContaining("spec.version: not carried over: the value is a template"));
});

test("kubeadm's CIDRs take precedence over the Cluster's", async () => {
  const buildObject = (kind, spec) => ({ apiVersion: "cluster.x-k8s.io/v1beta1", kind, metadata: { name: "a" }, spec });
  const networking = { podSubnet: "10.5.0.0/16", serviceSubnet: "10.6.0.0/16", dnsDomain: "a.test" };
  const manifests = [
    buildObject("Cluster", {
      clusterNetwork: { pods: { cidrBlocks: ["192.168.0.0/16"] } },
      controlPlaneRef: { kind: "KubeadmControlPlane", name: "a" },
    }),
    buildObject("AWSCluster", { network: { nodePortIngressRuleCidrBlocks: ["::/0"] } }),
    buildObject("KubeadmControlPlane", { kubeadmConfigSpec: { clusterConfiguration: { networking } } }),
  ];
  const { cluster, stderr, yaml } = await importFixture("capa", JSON.stringify(manifests));
  expect(cluster).toMatchObject({
    network: { podCidrs: ["10.5.0.0/16"], serviceCidrs: ["10.6.0.0/16"] },
    dns: { domain: "a.test" },
  });
  expect(stderr).toContainEqual(expect.stringMatching(/pods\.cidrBlocks: .*podSubnet sets a different value/));
  expect(yaml).toContain("- ::/0");
});
