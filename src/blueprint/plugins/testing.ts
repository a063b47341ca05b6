import { getFieldNotes } from "../../spec/field.ts";
import type { Spec } from "../../spec/index.ts";
import { aci } from "../../spec/plugins/aci.ts";
import { buildClusterInput, CONTROL_PLANE } from "../../spec/testing.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { buildAssumedFacts } from "../assumed-facts.ts";
import { compileBlueprint } from "../compile.ts";
import { buildConfigMap } from "../objects.ts";
import type { Expansions } from "../release.ts";
import type { Facts } from "../types.ts";
import { parseSpec } from "../validate.ts";

export const WORKER = { name: "w-1", address: "198.51.100.21" };
export const WINDOWS_WORKER = { name: "win-1", address: "198.51.100.31", os: "windows" };
export const ACI: Record<string, unknown> = Object(getFieldNotes(aci.settings).example);

const dualStack = { podCidrs: ["10.244.0.0/16", "fd00:10::/56"], serviceCidrs: ["10.96.0.0/12", "fd00:20::/112"] };
const ipv6 = { podCidrs: ["fd00:10::/56"], serviceCidrs: ["fd00:20::/112"] };
const nodesWithHostnames = [
  { ...CONTROL_PLANE, address: "cp-1.example.org" },
  { ...WORKER, address: "w-1.example.org" },
];

/** Builds the input for a cluster with `network`, a Linux worker and `extraNodes`. */
export function compileCluster(network: object, ...extraNodes: object[]): Record<string, unknown> {
  return buildClusterInput({
    network,
    nodes: extraNodes.length > 0 ? [CONTROL_PLANE, WORKER, ...extraNodes] : nodesWithHostnames,
  });
}

export function buildSpec(network: object, ...extraNodes: object[]): Spec {
  return parseSpec(compileCluster(network, ...extraNodes));
}

const buildBackendCases = (plugin: string, ...names: string[]): [string, Record<string, unknown>][] =>
  names.map((backend) => [`${plugin} ${backend}`, compileCluster({ plugin, backend })]);
const buildFamilyCases = (plugin: string): [string, Record<string, unknown>][] => [
  [`${plugin} dual-stack`, compileCluster({ plugin, ...dualStack })],
  [`${plugin} IPv6`, compileCluster({ plugin, ...ipv6 })],
];

/** Clusters that together cover every branch of every plugin that runs as pods. */
export const NETWORKS: [name: string, cluster: Record<string, unknown>][] = [
  ...buildBackendCases("flannel", "vxlan", "host-gw", "wireguard"),
  ...buildBackendCases("canal", "vxlan", "host-gw", "wireguard"),
  ...buildBackendCases("calico", "vxlan", "ipip", "bgp", "wireguard"),
  ...buildBackendCases("cilium", "vxlan", "geneve", "native", "wireguard"),
  ...["flannel", "canal", "calico", "cilium"].flatMap(buildFamilyCases),
  ...Object.entries({
    "flannel by architecture": compileCluster({
      plugin: "flannel",
      interfaceRegex: "^(eth1|ens19)$",
      flannel: {
        image: "registry.example.org/flannel:v0.28.9",
        archTags: ["amd64", "arm64", "arm", "ppc64le", "s390x"],
        resources: { limits: { memory: "500Mi" } },
      },
    }),
    "flannel with Windows": compileCluster({ plugin: "flannel" }, WINDOWS_WORKER),
    "flannel host-gw with Windows": compileCluster({ plugin: "flannel", backend: "host-gw" }, WINDOWS_WORKER),
    "calico with Windows": compileCluster({ plugin: "calico" }, WINDOWS_WORKER),
    "calico across subnets": compileCluster({
      plugin: "calico",
      backend: "ipip",
      calico: { crossSubnet: true, asNumber: 64513 },
    }),
    "calico with Typha": compileCluster({ plugin: "calico", calico: { typha: "enabled" } }),
    "canal with Typha": compileCluster({ plugin: "canal", canal: { typha: "enabled" } }),
    "cilium eni": compileCluster({ plugin: "cilium", backend: "eni", cilium: { subnetIds: ["subnet-0abc123"] } }),
    "cilium native dual-stack": compileCluster({
      plugin: "cilium",
      backend: "native",
      interface: "eth1",
      ...dualStack,
    }),
    "cilium without kube-proxy": compileCluster({
      plugin: "cilium",
      cilium: { kubeProxyReplacement: true, values: { hubble: { enabled: true, relay: { enabled: true } } } },
    }),
    "canal under CIS": { ...compileCluster({ plugin: "canal" }), profile: "cis" },
    "calico with Windows under CIS": { ...compileCluster({ plugin: "calico" }, WINDOWS_WORKER), profile: "cis" },
    aci: compileCluster({ plugin: "aci", aci: ACI }),
    "aci privileged": compileCluster({ plugin: "aci", mtu: 1400, aci: { ...ACI, privileged: true } }),
  }),
];

function buildManifestStub(daemonSet: string, config: string, ...containers: string[]): KubeObject[] {
  const labels = { "k8s-app": daemonSet };
  const buildContainer = (name: string): object => ({ name, image: `quay.io/example/${name}:v1` });
  const pod = { initContainers: [buildContainer("install-cni")], containers: containers.map(buildContainer) };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  return [
    buildConfigMap(config, {}),
    { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { name: daemonSet }, spec },
  ];
}

/** Minimal stubs of the upstream manifests, as targets for Hawser's patches. */
export const UPSTREAM_OUTLINES: Expansions = {
  calico: buildManifestStub("calico-node", "calico-config", "calico-node"),
  canal: buildManifestStub("canal", "canal-config", "calico-node", "kube-flannel"),
};

/** Compiles `spec` with assumed facts and the upstream stubs. */
export function compileSpec(spec: Spec, facts: Partial<Facts> = {}) {
  const blueprint = compileBlueprint(spec, { ...buildAssumedFacts(spec), releases: UPSTREAM_OUTLINES, ...facts });
  const findObject = (kind: string, name: string) => {
    const found = blueprint.objects.find((object) => object.kind === kind && object.metadata.name === name);
    if (!found) throw new Error(`the blueprint has no ${kind} ${name}`);
    return Object(found);
  };
  return { ...blueprint, findObject, getPodSpec: (name: string) => findObject("DaemonSet", name).spec.template.spec };
}
