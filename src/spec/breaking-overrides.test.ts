import { expect, it } from "vitest";
import { buildClusterInput, listProblems } from "./testing.ts";

const listOverrideProblems = (overrides: object) => listProblems(buildClusterInput({ overrides }));
const buildRegistryOverride = (registry: object) => ({
  containerd: { plugins: { "io.containerd.grpc.v1.cri": { registry } } },
});
const buildAnonymousAuthOverride = (value: string) => ({
  kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name: "anonymous-auth", value }] } } },
});

it("rejects  registry mirrors unless config_path is cleared", () => {
  const mirrors = { "docker.io": { endpoint: ["https://mirror.example.org"] } };
  expect(listOverrideProblems(buildRegistryOverride({ mirrors }))).toEqual([
    expect.stringContaining("mirrors beside config_path"),
  ]);
  expect(listOverrideProblems(buildRegistryOverride({ mirrors, config_path: "" }))).toEqual([]);
});

it("rejects  an API server without anonymous requests", () => {
  expect(listOverrideProblems(buildAnonymousAuthOverride("false"))).toEqual([expect.stringContaining("health probes")]);
  expect(listOverrideProblems(buildAnonymousAuthOverride("true"))).toEqual([]);
});
