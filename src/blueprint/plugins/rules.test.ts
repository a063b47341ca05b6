import { describe, expect, it } from "vitest";
import { ACI, buildSpec, compileCluster, NETWORKS, WINDOWS_WORKER } from "../../blueprint/plugins/testing.ts";
import { ACI_REQUIRED } from "../../spec/plugins/aci.ts";
import { buildClusterInput, listProblems } from "../../spec/testing.ts";
import { parseSpec } from "../validate.ts";

const listErrors = (cluster: object) => listProblems(cluster).filter((problem) => !problem.startsWith("warning"));
const dualStack = { podCidrs: ["10.244.0.0/16", "fd00:10::/56"], serviceCidrs: ["10.96.0.0/12", "fd00:20::/112"] };
const buildAciNetwork = (changes: object) => ({ plugin: "aci", aci: { ...ACI, ...changes } });
const buildExternalNetwork = (...flows: object[]) => ({ plugin: "none", none: { flows } });

it.each(NETWORKS)("%s is valid, and round-trips", (_, cluster) => {
  const spec = parseSpec(cluster);
  expect(parseSpec(JSON.parse(JSON.stringify(spec)))).toEqual(spec);
});

it.each([
  [{ plugin: "flannel", flannel: { archTags: ["arm"] } }, "network.flannel.archTags: the default image serves every"],
  [{ plugin: "flannel", flannel: { maxUnavailable: "0%" } }, "network.flannel.maxUnavailable: "],
  [{ plugin: "canal", vni: 10_000_000 }, "network.vni: flannel cannot name a link for VNI 10000000"],
  [{ plugin: "flannel", vni: 10_000, ...dualStack }, "network.vni: with IPv6, flannel cannot name a link"],
  [{ plugin: "calico", backend: "ipip", ...dualStack }, "network.backend: IP-in-IP cannot carry IPv6"],
  [{ plugin: "calico", calico: { asNumber: 64513 } }, "network.calico.asNumber: vxlan runs no BGP"],
  [{ plugin: "calico", backend: "wireguard", port: 4788 }, "network.port: WireGuard takes this port and the next"],
  [{ plugin: "cilium", vni: 5 }, "network.vni: cilium with vxlan has no vni"],
  [{ plugin: "cilium", cilium: { values: { tunnelPort: 1 } } }, "Hawser derives tunnelPort. Set network.port instead."],
  [{ plugin: "cilium", cilium: { subnetIds: ["subnet-0a"] } }, "vxlan takes no addresses from a VPC"],
  [{ plugin: "aci" }, "network.aci: aci requires the fabric settings. Set systemId, token,"],
  [buildAciNetwork({ serviceVlan: 4001 }), "network.aci.serviceVlan: VLAN 4001 is also kubeApiVlan"],
  [buildAciNetwork({ externStatic: "10.244.9.0/24" }), "10.244.9.0/24 overlaps 10.244.0.0/16, of network.podCidrs"],
  [buildAciNetwork({ hostAgentConfig: { "opflex-mode": "overlay" } }), "opflex-mode: this is a cloud option"],
  [buildExternalNetwork({ name: "a", protocol: "udp" }), "network.none.flows[0].fromPort: udp needs a port"],
  [buildExternalNetwork({ name: "a", protocol: 4, fromPort: 1 }), "protocol 4 takes no ports"],
])("rejects %j", (network, message) => {
  expect(listErrors(compileCluster(network))).toEqual([expect.stringContaining(message)]);
});

describe("aci", () => {
  it("names every required setting that is missing", () => {
    const paths = listErrors(compileCluster({ plugin: "aci", aci: { logLevel: "info" } })).map(
      (problem) => problem.split(":")[0],
    );
    expect(paths).toEqual(ACI_REQUIRED.map((key) => `network.aci.${key}`));
  });

  it("rejects a cloud provider", () => {
    expect(listErrors({ ...compileCluster(buildAciNetwork({})), kubernetes: { cloudProvider: "external" } })).toEqual([
      "kubernetes.cloudProvider: this is a cloud option, and aci runs only on a fabric of your own. Remove it.",
    ]);
  });

  it("rejects an inline key, without echoing it", () => {
    const problems = listErrors(compileCluster(buildAciNetwork({ apicUserKey: "c2VjcmV0" })));
    expect(problems).toEqual([expect.stringContaining("network.aci.apicUserKey")]);
    expect(problems.join()).not.toContain("c2VjcmV0");
  });
});

describe("a Windows worker", () => {
  it("changes flannel's default port and VNI to those that Windows requires", () => {
    expect(buildSpec({ plugin: "flannel" }).network).toMatchObject({ port: 8472, vni: 1 });
    expect(buildSpec({ plugin: "flannel" }, WINDOWS_WORKER).network).toMatchObject({ port: 4789, vni: 4096 });
    expect(buildSpec({ plugin: "flannel", vni: 5000 }, WINDOWS_WORKER).network.vni).toBe(5000);
  });

  it.each([
    [
      {},
      {},
      "network.plugin: win-1 runs Windows, where mesh does not work (network.plugin is not set, so this is its default). Use flannel or calico.",
    ],
    [{ plugin: "flannel", port: 8472 }, {}, "network.port: win-1 runs Windows, whose VXLAN uses only port 4789"],
    [{ plugin: "flannel", vni: 4095 }, {}, "network.vni: win-1 runs Windows, which needs a VNI of 4096 or more"],
    [{ plugin: "flannel", backend: "wireguard" }, {}, "no wireguard backend. Use vxlan or host-gw."],
    [{ plugin: "calico", calico: { crossSubnet: true } }, {}, "Windows nodes tunnel all pod traffic"],
    [
      { plugin: "calico" },
      { roles: ["control-plane"] },
      "nodes[2].roles: win-1 runs Windows, and a control plane needs Linux",
    ],
    [
      { plugin: "calico" },
      { address: "win-1.example.org" },
      "nodes[2].internalAddress: Windows workers' scripts are made from",
    ],
  ])("is rejected with %j %j", (network, node, message) => {
    expect(listErrors(compileCluster(network, { ...WINDOWS_WORKER, ...node }))).toEqual([
      expect.stringContaining(message),
    ]);
  });
});

it.each([
  [{}, "addons[0].path: a has no source"],
  [{ path: "a.yaml", objects: [] }, "addons[0].objects: a already comes from path"],
  [{ chart: "a", repo: "oci://example.org/charts" }, "addons[0].version: a chart needs its version"],
  [{ chart: "a", repo: "https://example.org", version: "^1.2" }, '"^1.2" is not one exact version'],
  [{ url: "http://example.org/a.yaml" }, "addons[0].sha256: over plain HTTP"],
  [{ url: "https://me:hunter2@example.org/a.yaml" }, "credentials cannot be part of the address"],
  [
    { objects: [{ kind: "List", items: [{ kind: "Secret" }] }] },
    "addons[0].objects[0]: a Secret cannot be part of this file",
  ],
  [{ path: "a.yaml", mirrorImages: true }, "there is no registry to pull from"],
])("rejects the add-on %j", (addon, message) => {
  expect(listErrors(buildClusterInput({ addons: [{ name: "a", ...addon }] }))).toEqual([
    expect.stringContaining(message),
  ]);
});
