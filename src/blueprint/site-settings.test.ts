import { parse as parseToml } from "smol-toml";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { PATHS } from "../protocol/paths.ts";
import { buildClusterInput, CONTROL_PLANE } from "../spec/testing.ts";
import { buildAssumedFacts } from "./assumed-facts.ts";
import { compileBlueprint } from "./compile.ts";
import { parseSpec } from "./validate.ts";

function compileFiles(sections: object) {
  const spec = parseSpec(buildClusterInput(sections));
  const { files = [] } = compileBlueprint(spec, buildAssumedFacts(spec)).hosts["cp-1"] ?? {};
  return Object.fromEntries(files.map((file) => [file.path, file]));
}

it.each([
  ["text", 0o644],
  ["-----BEGIN EC PRIVATE KEY-----", 0o600],
])("gives a host file with the content %s a safe default mode", (content, mode) => {
  const spec = parseSpec(buildClusterInput({ hosts: { files: [{ path: "/etc/example", source: "example" }] } }));
  const { hosts } = compileBlueprint(spec, { ...buildAssumedFacts(spec), readFile: () => content });
  expect(hosts["cp-1"]?.files.find(({ path }) => path === "/etc/example")?.mode).toBe(mode);
});

describe("registries", () => {
  const buildLogin = (name: string) => ({ username: name, password: { env: name } });
  const files = compileFiles({
    registries: {
      "docker.io": { ...buildLogin("HUB"), mirrors: ["https://z.example.org/v2/hub", "https://a.example.org/cache"] },
      "z.example.org": { ...buildLogin("MIRROR"), caFile: "ca.pem" },
      "quay.io": buildLogin("QUAY"),
    },
  });

  it("lists mirrors in order, each with its own CA", () => {
    const { server, host } = parseToml(files["/etc/containerd/certs.d/docker.io/hosts.toml"].content);
    const shared = { capabilities: ["pull", "resolve"], override_path: true };
    expect([server, ...Object.entries(host)]).toEqual([
      "https://registry-1.docker.io",
      ["https://z.example.org/v2/hub", { ...shared, ca: "/etc/containerd/certs.d/z.example.org/ca.crt" }],
      ["https://a.example.org/cache/v2", shared],
    ]);
  });

  it("gives the kubelet no login that containerd would offer to a mirror", () => {
    const { auths } = JSON.parse(files["/var/lib/kubelet/config.json"].content);
    const { configs } = parseToml(files[PATHS.containerdConfig].content).plugins["io.containerd.grpc.v1.cri"].registry;
    expect(Object.keys(auths)).toEqual(["quay.io", "z.example.org"]);
    expect(configs).toEqual({
      "registry-1.docker.io": { auth: { username: "HUB", password: "<secret from $HUB>" } },
      "z.example.org": { auth: { username: "MIRROR", password: "<secret from $MIRROR>" } },
    });
  });

  it("has passwords only in secret files", () => {
    expect(Object.values(files).filter(({ content, secret }) => content.includes("<secret") && !secret)).toEqual([]);
  });
});

it("merges a node's overrides last, and marks each file that has a secret", () => {
  const own = {
    kubelet: { maxPods: 20, serializeImagePulls: null },
    kubeletArgs: { v: { env: "A" } },
    containerd: { root: { env: "A" } },
  };
  const files = compileFiles({
    nodes: [{ ...CONTROL_PLANE, overrides: own }],
    overrides: {
      kubelet: { maxPods: 10, a: { env: "A" }, b: { env: "prod" } },
      kubeadm: { clusterConfiguration: { b: { env: "A" } } },
    },
  });
  expect(parse(files[PATHS.kubeletConfig].content)).toMatchObject({
    maxPods: 20,
    a: "<secret from $A>",
    b: { env: "prod" },
  });
  expect(files[PATHS.kubeletConfig].content).not.toContain("serializeImagePulls");
  expect(parse(files[PATHS.sharedKubeletConfig].content).maxPods).toBe(10);
  const filesWithSecrets = Object.values(files).filter(({ content }) => content.includes("<secret"));
  expect(filesWithSecrets.map(({ secret }) => secret)).toEqual(Array(6).fill(true));
});

it("refuses a file that one of the cluster's components manages", () => {
  expect(() => compileFiles({ hosts: { files: [{ path: "/etc/crictl.yaml", source: "a" }] } })).toThrow(
    "cp-1: /etc/crictl.yaml is managed by Hawser",
  );
});

it.each([
  [["/etc/containerd"], "/etc/containerd cannot be a file"],
  [["/etc/kubernetes/manifests"], "/etc/kubernetes/manifests cannot be a file"],
  [["/etc/crictl.yaml/a"], "/etc/crictl.yaml cannot be a file"],
  [["/etc/a/b/c", "/etc/a"], "/etc/a cannot be a file"],
])("refuses the files %j, since one path would be both a file and a directory", (paths, text) => {
  expect(() => compileFiles({ hosts: { files: paths.map((path) => ({ path, source: "a" })) } })).toThrow(text);
});

it.each([
  ["1.33", "v1beta1"],
  ["1.34", "v1"],
])("writes the OIDC configuration of Kubernetes %s as %s, beside the CIS profile's files", (version, apiVersion) => {
  const oidc = { issuerUrl: "https://id.example.org/", clientId: "kubernetes" };
  const files = compileFiles({ profile: "cis", kubernetes: { version, oidc } });
  expect(parse(files["/etc/hawser/oidc/authentication.yaml"].content)).toMatchObject({
    apiVersion: `apiserver.config.k8s.io/${apiVersion}`,
    jwt: [{ issuer: { url: oidc.issuerUrl }, claimMappings: { username: { claim: "sub", prefix: "oidc:" } } }],
  });
  expect(files[PATHS.kubeadmConfig].content).toMatch(/name: cis-config.*name: oidc/s);
});
