import { describe, expect, it } from "vitest";
import { buildAllowRules } from "../../../firewall/allow-rules.ts";
import { formatRuleset } from "../../../firewall/ruleset.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "../../../spec/testing.ts";
import { buildAssumedFacts } from "../../assumed-facts.ts";
import { compileBlueprint } from "../../compile.ts";
import { compileFirewalls } from "../../host-firewall.ts";
import { buildFlanneldCommand } from "../../plugins/flannel/flanneld.ts";
import { parseSpec } from "../../validate.ts";

const withPool = (addresses: string[], sections = {}) =>
  buildClusterInput({ loadBalancer: { addresses }, ...sections });
const POOL = ["198.51.100.200-198.51.100.203"];
const virtualIp = "198.51.100.10";

it.each([
  [withPool(["198.51.100.200-220"]), "has an incomplete last address"],
  [withPool(["198.51.100.9-198.51.100.5"]), "ends before it starts. Write 198.51.100.5-198.51.100.9."],
  [withPool(["198.51.100.9-2001:db8::1"]), "mixes IPv4 and IPv6"],
  [withPool(["224.0.0.0/28"]), "is not unicast"],
  [withPool(["2001:db8::/120"]), "the cluster has no IPv6 range"],
  [withPool(["10.244.0.0/28"]), "overlaps the cluster's range 10.244.0.0/16"],
  [withPool(["198.51.100.8/29"]), "includes the address of cp-1"],
  [withPool([virtualIp], { kubernetes: { virtualIp } }), "overlaps kubernetes.virtualIp"],
  [withPool(POOL, { aws: { region: "eu-west-1" } }), "cannot float on AWS, where a VPC ignores ARP announcements"],
  [withPool([], { kubernetes: { virtualIp }, aws: { region: "eu-west-1" } }), "Network Load Balancer"],
  [withPool([], { kubernetes: { virtualIp, endpoint: virtualIp } }), "is a floating address"],
  [
    withPool([], { loadBalancer: { addresses: POOL, nodeSelector: { edge: "true" } } }),
    "no Linux node has these labels",
  ],
  [withPool(POOL, { ingress: { addresses: "198.51.100.200" } }), "Set ingress.serviceType to LoadBalancer"],
  [
    withPool(POOL, { ingress: { serviceType: "LoadBalancer", addresses: virtualIp } }),
    "is not in loadBalancer.addresses",
  ],
  [
    withPool(POOL, { network: { kubeProxy: "ipvs" }, overrides: { kubeProxy: { ipvs: { strictARP: false } } } }),
    "every node responds to ARP",
  ],
])("refuses %j", (input, message) => expect(listProblems(input)).toContainEqual(expect.stringContaining(message)));

describe("a cluster with a pool for some nodes", () => {
  const nodes = [
    CONTROL_PLANE,
    { name: "edge", address: "198.51.100.21", roles: ["worker"], labels: { edge: "true" } },
    { name: "w-1", address: "198.51.100.22", roles: ["worker"] },
  ];
  const spec = parseSpec(
    buildClusterInput({
      nodes,
      loadBalancer: { addresses: POOL, nodeSelector: { edge: "true" } },
      network: { kubeProxy: "ipvs" },
    }),
  );
  const facts = buildAssumedFacts(spec);
  const { hosts, objects } = compileBlueprint(spec, facts);
  const policies = spec.nodes.map(compileFirewalls(spec, facts.hosts).policyOf);

  it("has keepalived, and opens the pool, only on those", () => {
    expect(Object.keys(hosts).filter((name) => hosts[name].executables.includes("keepalived"))).toEqual(["edge"]);
    const isOpen = policies.map((policy) =>
      formatRuleset(policy, [], []).includes('{ 198.51.100.200/30 } accept comment "load-balancer"'),
    );
    expect(isOpen).toEqual([false, true, false]);
    expect(policies.map((policy) => buildAllowRules(policy, []).destinations)).toEqual([[], ["198.51.100.200/30"], []]);
  });

  it("allows VRRP, and does not block that of another keepalived", () => {
    expect(policies[1].rules).toContainEqual(
      expect.objectContaining({ protocol: 112, groups: ["nodes"], guarded: false }),
    );
  });

  it("turns strictARP on", () => expect(JSON.stringify(objects)).toContain("strictARP: true"));
});

it("gives flanneld the node's address, since it would prefer a floating one on the interface", () => {
  const spec = parseSpec(withPool(POOL, { network: { plugin: "flannel", interface: "eth1" } }));
  expect(buildFlanneldCommand(spec)).toContain("--iface=$(NODE_IP)");
});
