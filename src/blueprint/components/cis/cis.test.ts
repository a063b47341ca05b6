import { describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { render } from "../../../operations/render.ts";
import { PLUGIN_NAMES, PLUGINS } from "../../../spec/plugins/index.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "../../../spec/testing.ts";
import { getPlugin } from "../../plugins/index.ts";
import { ACI } from "../../plugins/testing.ts";
import { parseSpec } from "../../validate.ts";
import { buildIngressRules, listHostSources } from "./host-sources.ts";

const NAMESPACES = ["default", "kube-public", "kube-system"];
const nodes = [CONTROL_PLANE, { name: "w-1", address: "198.51.100.21", index: 7 }];
const EXTERNAL_PLUGIN = { plugin: "none", none: { enforcesPolicy: true } };

const renderCluster = (sections = {}) => render(parseSpec(buildClusterInput({ profile: "cis", nodes, ...sections })));
const listPolicies = (sections) => renderCluster(sections).objects.filter(({ kind }) => kind.endsWith("NetworkPolicy"));
const filterByName = (policies, pattern) => policies.filter(({ metadata }) => pattern.test(metadata.name));
const buildExpectedRules = (...cidrs) => [{ from: cidrs.map((cidr) => ({ ipBlock: { cidr } })) }];
const parseHostFile = ({ hosts }, host, path) =>
  parseAllDocuments(hosts[host].files.find((file) => file.path === path).content).map((document) => document.toJS());

describe("the host-networking policy", () => {
  const SUBNETS = ["10.244.0.0/32", "10.244.7.0/32"];
  const DUAL_STACK = { podCidrs: ["10.244.0.0/16", "fd00:10::/48"], serviceCidrs: ["10.96.0.0/12", "fd00:96::/112"] };

  test.each([
    [{ plugin: "canal" }, "flannel-host-networking", SUBNETS],
    [{ plugin: "flannel" }, "flannel-host-networking", SUBNETS],
    [{ plugin: "flannel", backend: "host-gw" }, "flannel-host-networking", ["198.51.100.11/32", "198.51.100.21/32"]],
    [{ plugin: "mesh" }, "mesh-host-networking", SUBNETS],
    [DUAL_STACK, "mesh-host-networking", [...SUBNETS, "fd00:10:0:7::/128", "fd00:10::/128"]],
  ])("under %j is %s, and allows only the nodes", (network, name, cidrs) => {
    const policies = filterByName(listPolicies({ network }), /host-networking/);
    expect(policies.map(({ metadata, spec }) => [metadata.namespace, metadata.name, spec.ingress])).toEqual(
      NAMESPACES.map((namespace) => [namespace, name, buildExpectedRules(...cidrs)]),
    );
  });

  test.each(["calico", "cilium"])("does not exist under %s, in any ingress mode", (plugin) => {
    for (const mode of ["hostPort", "hostNetwork", "overlay"]) {
      expect(filterByName(listPolicies({ network: { plugin }, ingress: { mode } }), /host-networking/)).toEqual([]);
    }
  });

  test("has no rule while no node has an address, and accepts only valid addresses from Node annotations", () => {
    const config = { name: "", namespaces: [], source: "subnet-address" as const, annotations: ["tunnel"] };
    const listTunnelSources = (tunnel) =>
      listHostSources(config, { addresses: ["192.0.2.1"], podCidrs: [] }, { tunnel });
    expect(buildIngressRules(listTunnelSources("0.0.0.0/0"))).toEqual([]);
    expect(buildIngressRules(listTunnelSources("10.244.9.64"))).toEqual(buildExpectedRules("10.244.9.64/32"));
  });
});

test.each([{ plugin: "mesh" }, { plugin: "canal" }, { plugin: "calico" }, { plugin: "cilium" }, EXTERNAL_PLUGIN])(
  "under $plugin, the namespaces are isolated and no rule is without peers",
  (network) => {
    for (const ingress of [{}, { mode: "hostNetwork" }, { controller: "none" }]) {
      const policies = listPolicies({ network, ingress }).filter(({ kind }) => kind === "NetworkPolicy");
      expect(filterByName(policies, /isolation/).map(({ metadata }) => metadata.namespace)).toEqual(NAMESPACES);
      for (const rule of policies.flatMap(({ spec }) => Object(spec).ingress)) {
        expect(rule.from.length).toBeGreaterThan(0);
        const isOpenToAll = JSON.stringify(rule.from).includes("0.0.0.0/0");
        expect(isOpenToAll && !rule.ports?.length).toBe(false);
      }
    }
  },
);

test("with unknown host source addresses, the API server and a hostNetwork controller are still allowed", () => {
  const calico = { plugin: "calico" };
  expect(filterByName(listPolicies({ network: calico }), /webhooks|metrics-server/)).toHaveLength(3);
  const ingress = { mode: "hostNetwork" };
  const agent = parseHostFile(renderCluster({ network: calico, ingress }), "cp-1", "/etc/hawser/agent.json")[0];
  expect(agent.duties.hostPolicy).toMatchObject({
    name: "hawser-ingress-backends",
    annotations: expect.arrayContaining(["projectcalico.org/IPv4VXLANTunnelAddr"]),
  });
  const cilium = filterByName(listPolicies({ network: { plugin: "cilium" }, ingress }), /hawser-hosts/);
  expect(cilium.map(({ kind, metadata }) => `${kind} ${metadata.namespace}`)).toEqual(
    NAMESPACES.map((namespace) => `CiliumNetworkPolicy ${namespace}`),
  );
});

test.each([
  [{ plugin: "mesh" }, "hostNetwork", []],
  [{ plugin: "canal" }, "hostNetwork", []],
  [{ plugin: "calico" }, "hostPort", []],
  [{ plugin: "calico" }, "hostNetwork", NAMESPACES],
  [EXTERNAL_PLUGIN, "hostNetwork", NAMESPACES],
  [{ plugin: "cilium" }, "hostPort", ["kube-system"]],
  [{ plugin: "cilium" }, "hostNetwork", NAMESPACES],
  [{ plugin: "aci", aci: ACI }, "hostPort", NAMESPACES],
])("under $0.plugin in $1 mode, an admission policy guards the external Services of $2", (network, mode, expected) => {
  const listGuarded = (profile) => {
    const { objects } = renderCluster({ profile, network, ingress: { mode } });
    const [policy] = filterByName(objects, /^hawser-external-services$/);
    return NAMESPACES.filter((name) => policy?.spec.matchConditions[0].expression.includes(`"${name}"`));
  };
  expect([listGuarded("cis"), listGuarded("default")]).toEqual([expected, []]);
});

test("a monitoring namespace may reach only the metrics ports", () => {
  const policies = listPolicies({ cis: { monitoringNamespaces: "watch" } });
  const allowedPorts = policies.flatMap(({ metadata, spec }) =>
    Object(spec).ingress.flatMap((rule) =>
      JSON.stringify(rule).includes("watch") ? [[metadata.name, rule.ports]] : [],
    ),
  );
  const metrics = [{ protocol: "TCP", port: "metrics" }];
  expect(Object.fromEntries(allowedPorts)).toEqual({ "hawser-dns": metrics, "hawser-ingress": metrics });
});

test("the profile is rejected for exactly the plugins that do not enforce NetworkPolicy", () => {
  const cases = PLUGIN_NAMES.filter((plugin) => plugin !== "aci").flatMap((plugin) => {
    const setting = PLUGINS[plugin].policySwitch;
    return [
      { plugin },
      ...(setting ? [true, false] : []).map((isEnabled) => ({ plugin, [plugin]: { [`${setting}`]: isEnabled } })),
    ];
  });
  for (const network of cases) {
    const spec = parseSpec(buildClusterInput({ network }));
    const isRejected = listProblems(buildClusterInput({ network, profile: "cis" })).some((line) =>
      line.startsWith("profile:"),
    );
    expect(isRejected, JSON.stringify(network)).toBe(!getPlugin(spec).traits(spec).enforcesPolicy);
  }
  expect(
    listProblems(
      buildClusterInput({ profile: "cis", network: { plugin: "flannel", flannel: { networkPolicy: false } } }),
    ),
  ).toEqual([
    "profile: cis isolates namespaces by NetworkPolicy, which is not enforced while network.flannel.networkPolicy is false. Set that to true, or choose another plugin.",
  ]);
});

test("user flags are merged into the profile's flags and override them", () => {
  const extraArgs = [{ name: "audit-log-maxage", value: "90" }];
  const rendering = renderCluster({ overrides: { kubeadm: { clusterConfiguration: { apiServer: { extraArgs } } } } });
  const flags = parseHostFile(rendering, "cp-1", "/etc/hawser/kubeadm.yaml")[1].apiServer.extraArgs;
  expect(flags.filter(({ name }) => name === "audit-log-maxage")).toEqual(extraArgs);
  expect(flags.map(({ name }) => name)).toEqual(expect.arrayContaining(["encryption-provider-config", "profiling"]));
});

test("the default profile isolates nothing, and still has serving certificates", () => {
  const rendering = renderCluster({ profile: "default" });
  expect(rendering.objects.filter(({ kind }) => kind === "NetworkPolicy")).toEqual([]);
  const [kubelet] = parseHostFile(rendering, "w-1", "/var/lib/kubelet/config.yaml");
  expect([kubelet.serverTLSBootstrap, kubelet.protectKernelDefaults]).toEqual([true, undefined]);
  // No controller would approve the CSR of a manually joined node.
  expect(parseHostFile(rendering, "cp-1", "/etc/hawser/kubelet-shared.yaml")[0]).not.toHaveProperty(
    "serverTLSBootstrap",
  );
});
