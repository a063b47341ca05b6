import { describe, expect, it } from "vitest";
import { toEnvVars } from "../../blueprint/plugins/parts.ts";
import { Kube } from "../../kube/client.ts";
import { diagnose } from "../diagnosis/index.ts";
import { buildEvidence } from "../testing.ts";
import { deriveHostPaths } from "./paths.ts";
import { detectPlugin } from "./plugins.ts";

/** `collections` maps a ConfigMap's name, or a Calico resource, to its items. */
function createKube(collections: Record<string, object[]>) {
  return new Kube(async ({ path }) => {
    const { pathname, searchParams } = new URL(path, "https://api.invalid");
    const resource = pathname.split("/").at(-1) ?? "";
    const items =
      resource === "configmaps"
        ? (collections[searchParams.get("fieldSelector")?.split("=")[1] ?? ""] ?? [])
        : collections[resource];
    return items ? { status: 200, body: { items, metadata: {} } } : { status: 404, body: {} };
  });
}

const buildFlannelConfig = (backend: object) => [
  { data: { "net-conf.json": JSON.stringify({ Network: "10.244.0.0/16", Backend: backend }) } },
];
const buildCalicoNode = (variables: Record<string, string>) => [
  { spec: { template: { spec: { containers: [{ env: toEnvVars(variables) }] } } } },
];
const buildPools = (spec: object) => [{ spec: { cidr: "192.168.0.0/16", ...spec } }];

it.each([
  [{}, undefined],
  [{ "kube-flannel-cfg": [{ data: { "net-conf.json": "{" } }] }, undefined],
  [{ "kube-flannel-cfg": buildFlannelConfig({ Type: "vxlan" }) }, "flannel: udp 8472"],
  [{ "kube-flannel-cfg": buildFlannelConfig({ Type: "wireguard", ListenPort: 51000 }) }, "flannel: udp 51000"],
  [{ "kube-flannel-cfg": buildFlannelConfig({ Type: "host-gw" }) }, "flannel: "],
  [{ "canal-config": buildFlannelConfig({ Type: "vxlan", Port: 4789 }), ippools: buildPools({}) }, "canal: udp 4789"],
  [{ ippools: buildPools({ ipipMode: "Always" }) }, "calico: 4,tcp 179"],
  [
    { ippools: buildPools({ vxlanMode: "CrossSubnet" }), felixconfigurations: [{ spec: { vxlanPort: 4790 } }] },
    "calico: udp 4790",
  ],
  [
    {
      ippools: buildPools({ vxlanMode: "Always" }),
      felixconfigurations: [{ spec: { vxlanPort: 4790 } }],
      daemonsets: buildCalicoNode({ FELIX_VXLANPORT: "4791" }),
    },
    "calico: udp 4791",
  ],
  [
    {
      ippools: buildPools({ vxlanMode: "Always" }),
      daemonsets: buildCalicoNode({ FELIX_WIREGUARDENABLED: "true", FELIX_WIREGUARDLISTENINGPORT: "51000" }),
    },
    "calico: udp 51000,udp 4789",
  ],
  [{ "cilium-config": [{ data: { "routing-mode": "tunnel", "tunnel-protocol": "geneve" } }] }, "cilium: udp 6081"],
  [{ "cilium-config": [{ data: { "tunnel-port": "8473" } }] }, "cilium: udp 8473"],
  [{ "cilium-config": [{ data: { "enable-wireguard": "true" } }] }, "cilium: udp 51871"],
  [{ "cilium-config": [{ data: { "routing-mode": "native" } }] }, "cilium: "],
])("detects the plugin of %j as %s", async (collections, expected) => {
  const plugin = await detectPlugin(createKube(collections));
  const ports = plugin?.flows.map(({ protocol, fromPort = "" }) => `${protocol} ${fromPort}`.trim());
  expect(plugin && `${plugin.name}: ${ports}`).toBe(expected);
});

describe("a network that is derived from the hosts", () => {
  const evidence = buildEvidence(4);
  const buildNetwork = (linkMtu: number, mtu: number) => ({
    link: { name: "eth0", mtu: linkMtu },
    tunnel: { name: "vxlan0", kind: "vxlan", mtu, udpPort: 8472 },
    sysctls: {},
  });

  it.each([
    ["one link is too narrow for the tunnel", [buildNetwork(1500, 1450), buildNetwork(1400, 1450)], 1500],
    ["the tunnel is narrower than the links", [buildNetwork(9000, 1350)], 1400],
  ])("has the tunnel's packet size if %s", (_, networks, expected) => {
    expect(deriveHostPaths(evidence.nodes, networks).packetBytes).toBe(expected);
  });

  it("needs bridge netfilter only if pods are on a bridge", () => {
    const nodes = evidence.nodes.map((node) => ({ ...node, sysctls: { "net.bridge.bridge-nf-call-iptables": "0" } }));
    const listCauses = (podBridge?: string) => {
      const { network } = deriveHostPaths(nodes, [{ ...buildNetwork(1500, 1450), podBridge }]);
      return diagnose({ ...evidence, nodes, network }).map(({ cause }) => cause);
    };
    expect([listCauses(), listCauses("cni0")]).toEqual([[], ["bridge-netfilter-off"]]);
  });
});
