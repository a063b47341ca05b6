import { range } from "es-toolkit";
import { afterEach, describe, expect, it, vi } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { CATALOG, getDefaultKubernetesVersion } from "../catalog/index.ts";
import { render } from "../operations/render.ts";
import { requirePosix } from "../util/platform.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "./testing.ts";

const getPatch = (minor) => CATALOG.kubernetes[minor].version;
const renderHost = (sections) => render(parseSpec(buildClusterInput(sections))).hosts["cp-1"];
const listWorkers = (count) => range(count).map((index) => ({ address: `198.51.100.${index + 20}` }));

afterEach(() => vi.useRealTimers());

describe("the Kubernetes version", () => {
  it.each([
    [{}, "1.37"],
    [{ network: { plugin: "calico" } }, "1.37"],
    [{ network: { plugin: "cilium" } }, "1.36"],
    [{ network: { plugin: "canal" }, versions: { calico: "3.32.4" } }, "1.36"],
    [{ artifacts: { images: { etcd: "r.example.org/etcd:3.5.26-0" } } }, "1.35"],
    [{ kubernetes: { version: "1.38" } }, "1.38"],
    [{ kubernetes: { version: "v1.35" } }, "1.35"],
  ])("for %j is the catalog's patch of %s", (sections, minor) => {
    expect(parseSpec(buildClusterInput(sections)).kubernetes.version).toBe(getPatch(minor));
  });

  it("gets a warning from the day after its end of life", () => {
    const version = getDefaultKubernetesVersion();
    const { endOfLife } = Object.values(CATALOG.kubernetes).find((entry) => entry.version === version);
    vi.useFakeTimers({ now: Date.parse(endOfLife), toFake: ["Date"] });
    expect(listProblems(buildClusterInput())).toEqual([]);
    vi.setSystemTime(Date.parse(endOfLife) + 86_400_000);
    expect(listProblems(buildClusterInput())).toEqual([
      expect.stringContaining(`reached its end of life on ${endOfLife}`),
    ]);
  });
});

it.each([
  [{ kubernetes: { version: "1.99.0" } }, "warning kubernetes.version: Kubernetes 1.99 is unknown"],
  [{ kubernetes: { version: "1.38" }, network: { plugin: "calico" } }, "supports Kubernetes 1.35 to 1.37, not 1.38"],
  [
    { kubernetes: { version: "1.37.0" }, versions: { etcd: "3.5.37" } },
    "versions.etcd: etcd 3.5.37 does not take the flags",
  ],
  [{ kubernetes: { version: "1.36.2" }, network: { kubeProxy: "nftables" } }, "or upgrade to 1.36.3 or later"],
  [{ network: { kubeProxy: "ipvs" } }, "warning network.kubeProxy: Kubernetes has deprecated"],
  [{ versions: { containerd: "2.3" } }, 'versions.containerd: "2.3" is not a release'],
  [{ versions: { runc: "1.4.5/../x" } }, "is not a release"],
  [{ versions: { containerd: "1.6.39" } }, "1.6.39 is too old"],
  [{ versions: { node: "26.1.0" } }, "the agent runs on Node.js 24"],
  [{ versions: { cilium: "1.20.6" } }, "warning versions.cilium: 1.20.6 has no effect, because the plugin is mesh"],
  [
    { versions: { etcd: "3.7.5" }, artifacts: { images: { etcd: "r.example.org/etcd:3.7.1-0" } } },
    "is not the 3.7.1 of",
  ],
  [{ overrides: { kubeletArgs: { "node-labels": "a=b" } } }, "Remove it and use nodes[].labels"],
  [{ overrides: { kubelet: { providerID: "x" } } }, "Remove it and use nodes[].providerId"],
  [{ registries: { "docker.io": { username: "ops" } } }, "there is a username but no password"],
  [{ registries: { "index.docker.io": {} } }, "Write docker.io"],
  [{ nodes: [CONTROL_PLANE, ...listWorkers(40)] }, "41 nodes make up to 123 pulls from Docker Hub"],
])("%j has one problem", (sections, message) => {
  expect(listProblems(buildClusterInput(sections))).toEqual([expect.stringContaining(message)]);
});

describe("a host", () => {
  it("gets the releases that `versions` names, and etcd's tools at the version of its image", () => {
    const { artifacts, images } = renderHost({
      versions: { containerd: "v2.4.4", coredns: "1.15.0" },
      artifacts: { images: { etcd: "r.example.org/etcd:3.7.1-0" } },
    });
    expect(artifacts.map(({ url }) => url)).toEqual(
      expect.arrayContaining([
        "https://github.com/containerd/containerd/releases/download/v2.4.4/containerd-static-2.4.4-linux-amd64.tar.gz",
        "https://github.com/etcd-io/etcd/releases/download/v3.7.1/etcd-v3.7.1-linux-amd64.tar.gz",
      ]),
    );
    expect(images).toContain("registry.k8s.io/coredns/coredns:v1.15.0");
  });

  it("gets a configured crictl, unless versions.crictl is none", () => {
    const findCrictl = ({ artifacts, files }) => [
      artifacts.find(({ name }) => name === "crictl")?.version,
      files.find(({ path }) => path === "/etc/crictl.yaml")?.content,
    ];
    expect(findCrictl(renderHost({}))).toEqual([
      "1.37.0",
      expect.stringContaining("unix:///run/containerd/containerd.sock"),
    ]);
    expect(findCrictl(renderHost({ versions: { crictl: "none" } }))).toEqual([undefined, undefined]);
  });

  it("gets the credentials for Docker Hub under the name that the kubelet looks for", () => {
    const { files } = renderHost({ registries: { "docker.io": { username: "ops", password: { env: "HUB" } } } });
    expect(JSON.parse(files.find(({ path }) => path === "/var/lib/kubelet/config.json").content)).toEqual({
      auths: { "index.docker.io": { username: "ops", password: "<secret from $HUB>" } },
    });
  });

  it("serves NodePorts on every address once the file names their clients", () => {
    const getConfig = (firewall) =>
      render(parseSpec(buildClusterInput({ firewall }))).objects.find(({ data }) => data?.["config.conf"]).data[
        "config.conf"
      ];
    expect(getConfig({})).not.toContain("nodePortAddresses");
    expect(getConfig({ nodePortCidrs: ["0.0.0.0/0"] })).toMatch(/nodePortAddresses:\s+- "?0\.0\.0\.0\/0/);
  });
});

it("native Windows is rejected with a suggested fix", () => {
  expect(() => requirePosix("log in to hosts", "win32")).toThrow("cannot log in to hosts on native Windows");
  expect(() => requirePosix("log in to hosts", "darwin")).not.toThrow();
});

it.each([
  ["3.32.4", "install.exe;"],
  ["3.33.1", "calico.exe component cni install;"],
])("Calico %s installs its CNI plugin on Windows with %s", (calico, command) => {
  const nodes = [CONTROL_PLANE, { address: "198.51.100.30", os: "windows" }];
  const { objects } = render(
    parseSpec(buildClusterInput({ nodes, network: { plugin: "calico" }, versions: { calico } })),
  );
  expect(JSON.stringify(objects)).toContain(`/opt/cni/bin/${command}`);
});
