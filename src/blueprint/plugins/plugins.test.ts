import { mapValues } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { getBundledVersions } from "../../artifacts/bundle-versions.ts";
import { render } from "../../operations/render.ts";
import { checkImmutableSettings } from "../../plan/preconditions/settings.ts";
import { PATHS } from "../../protocol/paths.ts";
import type { Spec } from "../../spec/index.ts";
import { listProblems } from "../../spec/testing.ts";
import { getVersions } from "../../spec/versions.ts";
import { getFormat1Settings } from "../../state/applied-format-1.ts";
import { buildAssumedFacts } from "../assumed-facts.ts";
import { getObjectKey } from "../objects.ts";
import { parseSpec } from "../validate.ts";
import { getPlugin } from "./index.ts";
import { ACI, buildSpec, compileCluster, compileSpec, NETWORKS, WINDOWS_WORKER } from "./testing.ts";

it.each([
  [{ plugin: "flannel", port: 9000 }, ["udp 9000"], 50],
  [{ plugin: "flannel", backend: "host-gw" }, [], 0],
  [{ plugin: "canal", backend: "wireguard" }, ["udp 51820"], 80],
  [{ plugin: "calico" }, ["udp 4789"], 50],
  [{ plugin: "calico", backend: "ipip" }, ["tcp 179", "4"], 20],
  [{ plugin: "calico", backend: "bgp" }, ["tcp 179"], 0],
  [{ plugin: "calico", backend: "wireguard", port: 9000 }, ["udp 4789", "udp 9000"], 60],
  [{ plugin: "cilium", backend: "geneve" }, ["udp 6081", "tcp 4240"], 50],
  [{ plugin: "cilium", backend: "wireguard" }, ["udp 8472", "udp 51871", "tcp 4240"], 145],
  [
    { plugin: "none", none: { overhead: 58, flows: [{ name: "geneve", protocol: "udp", fromPort: 6081 }] } },
    ["udp 6081"],
    58,
  ],
])("%j needs %j between nodes, and %i bytes", (network, flows, overhead) => {
  const spec = buildSpec(network);
  const plugin = getPlugin(spec);
  expect(plugin.flows?.(spec).map(({ protocol, fromPort = "" }) => `${protocol} ${fromPort}`.trim())).toEqual(flows);
  expect(plugin.traits(spec)).toMatchObject({ overhead, encapsulated: overhead > 0 });
});

it.each(NETWORKS)("%s takes every image from the private registry, and defines no object twice", (_, cluster) => {
  const { objects, hosts } = compileSpec(
    parseSpec({ ...cluster, artifacts: { registry: { host: "registry.example.org" } } }),
  );
  const images = [...JSON.stringify(objects).matchAll(/"image":"(.*?)"/g)].map(([, image = ""]) => image);
  expect(
    [...images, ...(hosts["w-1"]?.images ?? [])].filter((image) => !image.startsWith("registry.example.org/")),
  ).toEqual([]);
  expect(new Set(objects.map(getObjectKey)).size).toBe(objects.length);
});

it.each(["calico", "canal"])("%s has `down` remove the map that Felix pins", (plugin) => {
  expect(compileSpec(buildSpec({ plugin })).hosts["w-1"]?.cleanupTargets.paths).toContain("/sys/fs/bpf/calico");
});

describe("podCidrs, port, vni and mtu are passed to", () => {
  const settings = { podCidrs: "10.32.0.0/14", port: 9000, mtu: 1400 };

  it.each([
    ["flannel", "kube-flannel-cfg"],
    ["canal", "canal-config"],
  ])("%s, whose MTU is the link's", (plugin, config) => {
    const { data } = compileSpec(buildSpec({ plugin, vni: 77, ...settings })).findObject("ConfigMap", config);
    expect(JSON.parse(data["net-conf.json"])).toEqual({
      Network: "10.32.0.0/14",
      Backend: { Type: "vxlan", VNI: 77, Port: 9000, MTU: 1450 },
    });
  });

  it("Calico, whose MTU is the pods'", () => {
    const { findObject, getPodSpec } = compileSpec(buildSpec({ plugin: "calico", vni: 77, ...settings }));
    expect(findObject("ConfigMap", "calico-config").data.veth_mtu).toBe("1400");
    expect(findObject("IPPool", "default-ipv4-ippool").spec).toMatchObject({
      cidr: "10.32.0.0/14",
      vxlanMode: "Always",
    });
    expect(getPodSpec("calico-node").containers[0].env).toEqual(
      expect.arrayContaining([
        { name: "FELIX_VXLANPORT", value: "9000" },
        { name: "FELIX_VXLANVNI", value: "77" },
      ]),
    );
  });

  it("Cilium, merged with the user's values", () => {
    const [release] = compileSpec(
      buildSpec({ plugin: "cilium", ...settings, cilium: { values: { operator: { replicas: 3 } } } }),
    ).releases;
    expect(release?.values).toMatchObject({
      tunnelPort: 9000,
      MTU: 1450,
      ipam: { mode: "kubernetes" },
      operator: { replicas: 3, rollOutPods: true },
    });
  });
});

describe("flannel", () => {
  it("runs unprivileged on all nodes with maxUnavailable 20%, alongside a policy controller", () => {
    const { findObject, getPodSpec, network } = compileSpec(buildSpec({ plugin: "flannel", interface: "eth1" }));
    expect(findObject("DaemonSet", "kube-flannel-ds").spec.updateStrategy.rollingUpdate).toEqual({
      maxUnavailable: "20%",
    });
    expect(getPodSpec("kube-flannel-ds")).toMatchObject({
      priorityClassName: "system-node-critical",
      tolerations: [{ operator: "Exists" }],
      containers: [
        {
          command: expect.arrayContaining(["--iface=eth1", "--ip-masq=true"]),
          securityContext: { privileged: false, capabilities: { add: ["NET_ADMIN", "NET_RAW"] } },
        },
      ],
    });
    expect([network.enforcesPolicy, getPodSpec("kube-network-policies").hostNetwork]).toEqual([true, true]);
  });

  it("has a DaemonSet for each architecture that has its own tag, and rejects a host that has none", () => {
    const spec = buildSpec({
      plugin: "flannel",
      flannel: { image: "example.org/flannel:v1", archTags: ["amd64", "s390x"] },
    });
    expect(compileSpec(spec).getPodSpec("kube-flannel-ds-s390x")).toMatchObject({
      nodeSelector: { "kubernetes.io/arch": "s390x" },
      containers: [{ image: "example.org/flannel:v1-s390x" }],
    });
    expect(() => compileSpec(spec, buildAssumedFacts(spec, "arm64"))).toThrow(
      "cp-1: network.flannel.archTags does not include arm64",
    );
  });
});

describe("kube-network-policies", () => {
  const buildCluster = (flannel = {}, versions = {}) => ({
    ...compileCluster({ plugin: "flannel", flannel }),
    versions,
  });
  const getPolicyPod = (cluster = buildCluster()) =>
    compileSpec(parseSpec(cluster)).getPodSpec("kube-network-policies");

  it("serves metrics on loopback only, and mounts the NRI socket and the network namespaces", () => {
    const { containers, volumes } = getPolicyPod();
    expect(containers[0].command).toContain("--metrics-bind-address=127.0.0.1:9080");
    expect(containers[0].volumeMounts).toEqual(
      expect.arrayContaining([
        { name: "nri", mountPath: "/var/run/nri" },
        { name: "netns", mountPath: "/var/run/netns", mountPropagation: "HostToContainer" },
      ]),
    );
    expect(volumes).toContainEqual({ name: "netns", hostPath: { path: "/var/run/netns", type: "DirectoryOrCreate" } });
  });

  it.each([
    [{}, {}, true],
    [{}, { kubeNetworkPolicies: "1.1.1" }, true],
    [{}, { kubeNetworkPolicies: "1.1.0" }, false],
    [{ policyImage: "example.org/netpol:v1.2.0" }, {}, true],
    [{ policyImage: "example.org/netpol:latest" }, {}, false],
  ])("with %j and versions %j, fails closed: %s", (flannel, versions, expected) => {
    const cluster = buildCluster(flannel, versions);
    expect(getPolicyPod(cluster).containers[0].command.includes("--fail-open=false")).toBe(expected);
    expect(listProblems(cluster).some((problem) => problem.includes("fails open"))).toBe(!expected);
  });

  it.each([
    [{}, {}, undefined, false],
    [{}, { containerd: "1.7.28" }, undefined, true],
    [{}, {}, { config: "" }, true],
    [{ networkPolicy: false }, {}, { config: "" }, false],
  ])("with %j, versions %j and unmanaged containerd %j, enables NRI: %s", (flannel, versions, unmanaged, expected) => {
    const spec = parseSpec(buildCluster(flannel, versions));
    const hosts = mapValues(buildAssumedFacts(spec).hosts, (facts) => ({ ...facts, unmanagedContainerd: unmanaged }));
    const config = compileSpec(spec, { hosts }).hosts["w-1"]?.files.find(({ path }) => path === PATHS.containerdConfig);
    expect(config?.content.includes('[plugins."io.containerd.nri.v1.nri"]\ndisable = false')).toBe(expected);
  });
});

it.each([
  ["calico", "calico-node"],
  ["canal", "canal"],
])("%s's installer skips the standard CNI plugins, and `down` removes the rest", (plugin, daemonSet) => {
  const { getPodSpec, hosts } = compileSpec(buildSpec({ plugin }));
  expect(getPodSpec(daemonSet).initContainers).toMatchObject([
    { name: "install-cni", env: [{ name: "SKIP_CNI_BINARIES", value: "host-local,loopback,portmap,tuning,flannel" }] },
  ]);
  expect(hosts["w-1"]?.cleanupTargets.paths).toEqual(
    expect.arrayContaining(["/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam", `/etc/cni/net.d/10-${plugin}.conflist`]),
  );
});

describe("canal's flanneld", () => {
  const UPSTREAM_IMAGE = "docker.io/flannel/flannel:v0.24.4";
  const buildCanalSpec = (sections = {}) => parseSpec({ ...compileCluster({ plugin: "canal" }), ...sections });

  it.each([
    [{}, `ghcr.io/flannel-io/flannel:v${getVersions(buildCanalSpec()).flannel}`],
    [{ versions: { flannel: "0.24.4" } }, UPSTREAM_IMAGE],
    [
      { versions: { flannel: "0.29.0" }, artifacts: { registry: { host: "registry.example.org" } } },
      "registry.example.org/flannel-io/flannel:v0.29.0",
    ],
  ])("with %j is %s", (sections, image) => {
    const { getPodSpec, hosts } = compileSpec(buildCanalSpec(sections));
    expect(getPodSpec("canal").containers[1]).toMatchObject({ name: "kube-flannel", image });
    expect(hosts["w-1"]?.images).toContain(image);
  });

  it("stays at upstream's version in a cluster or a bundle of Hawser 0.1.0", () => {
    const bundle = Object({ files: [], images: [{ reference: UPSTREAM_IMAGE }] });
    expect(getFormat1Settings(buildCanalSpec()).versions.flannel).toBe("0.24.4");
    expect(getBundledVersions(buildCanalSpec(), bundle).flannel).toBe("0.24.4");
  });
});

it("omits kube-proxy when Cilium replaces it, and rejects changing that on a live cluster", () => {
  const [defaultSpec, replacementSpec] = [
    buildSpec({ plugin: "cilium" }),
    buildSpec({ plugin: "cilium", cilium: { kubeProxyReplacement: true } }),
  ];
  const hasProxy = (spec: Spec) =>
    compileSpec(spec).objects.map(getObjectKey).includes("DaemonSet.apps/kube-system/kube-proxy");
  expect([hasProxy(defaultSpec), hasProxy(replacementSpec)]).toEqual([true, false]);
  const listNodePortFlows = (spec: Spec) => compileSpec(spec).flows.filter(({ name }) => name.startsWith("node-ports"));
  expect(listNodePortFlows(replacementSpec)).toEqual(listNodePortFlows(defaultSpec));
  expect(checkImmutableSettings(replacementSpec, defaultSpec).map(({ message }) => message)).toEqual([
    expect.stringContaining("network.cilium.kubeProxyReplacement cannot change from false to true"),
  ]);
});

it("stores ACI's key only in a Secret, whether it is given as PEM or as base64", () => {
  const spec = buildSpec({ plugin: "aci", aci: ACI });
  const pem = "-----BEGIN PRIVATE KEY-----\ntest-key-material\n-----END PRIVATE KEY-----\n";
  for (const key of [pem, btoa(pem)]) {
    const { objects, hosts, findObject } = compileSpec(spec, { secret: () => key });
    expect(atob(findObject("Secret", "aci-user-cert").data["user.key"])).toBe(pem);
    const nonSecretJson = JSON.stringify([hosts, objects.filter(({ kind }) => kind !== "Secret")]);
    expect([nonSecretJson.includes("test-key-material"), nonSecretJson.includes(btoa(pem))]).toEqual([false, false]);
    expect(
      JSON.parse(findObject("ConfigMap", "aci-containers-config").data["controller-config"])["pod-ip-pool"],
    ).toEqual([{ start: "10.244.0.2", end: "10.244.255.254" }]);
  }
});

describe("with a Windows worker", () => {
  const spec = parseSpec(compileCluster({ plugin: "flannel" }, WINDOWS_WORKER));

  it("taints it, assigns it a subnet, and installs nothing on it", () => {
    const { windows, hosts } = compileSpec(spec);
    expect(windows).toMatchObject([{ name: "win-1", taints: ["os=windows:NoSchedule"], podCidrs: ["10.244.2.0/24"] }]);
    expect(Object.keys(hosts)).toEqual(["cp-1", "w-1"]);
  });

  it("sets a kubernetes.io/os nodeSelector on every workload", () => {
    const workloads = compileSpec(spec).objects.filter(({ kind }) => kind === "DaemonSet" || kind === "Deployment");
    const operatingSystems = workloads.map(({ metadata, spec }) => [
      metadata.name,
      Object(spec).template.spec.nodeSelector["kubernetes.io/os"],
    ]);
    expect(operatingSystems).toEqual(
      operatingSystems.map(([name]) => [name, name.endsWith("-windows") ? "windows" : "linux"]),
    );
  });

  it("renders a plan that does not depend on the assigned subnet", () => {
    const plan = render(spec).hosts["win-1"];
    expect(plan?.flows?.map(({ name }) => name)).toEqual(expect.arrayContaining(["kubelet", "vxlan"]));
    expect(plan?.files.map(({ path }) => path)).toContain("C:/etc/cni/net.d/10-flannel.conflist");
    expect(render(buildSpec({ plugin: "flannel" }, { ...WINDOWS_WORKER, index: 9 })).hosts["win-1"]).toEqual(plan);
  });
});
