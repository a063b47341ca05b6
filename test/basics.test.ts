/** metrics-server and local-path, in whole runs against an in-memory cluster. */
import { describe, expect, it, vi } from "vitest";
import { METRICS_API } from "../src/blueprint/components/metrics-server.ts";
import { buildClusterInput, listProblems } from "../src/spec/testing.ts";
import { MemoryCluster, useMemoryHosts } from "./memory/cluster.ts";

useMemoryHosts();

const API_SERVICE_KEY = "apiservices//v1beta1.metrics.k8s.io";
const DEPLOYMENT_KEY = "deployments/kube-system/hawser-metrics-server";
const OTHER_SPEC = { ...METRICS_API.spec, service: { name: "metrics-server", namespace: "monitoring" } };
const ADDON = { name: "metrics", objects: [{ ...METRICS_API, spec: OTHER_SPEC }] };

const getMetricsState = ({ api }) => [api.read(API_SERVICE_KEY)?.spec.service.name, api.objects.has(DEPLOYMENT_KEY)];
const BUILT_IN = ["hawser-metrics-server", true];
const OTHER = ["metrics-server", false];

async function expectConverged(cluster) {
  expect((await cluster.plan()).changes).toEqual([]);
}

describe("metrics-server", () => {
  it("is installed by default, and removed with its APIService", async () => {
    const cluster = await MemoryCluster.create(1, 1);
    expect(getMetricsState(cluster)).toEqual(BUILT_IN);
    cluster.file.metricsServer = { enabled: false };
    await cluster.up();
    expect(getMetricsState(cluster)).toEqual([undefined, false]);
  });

  it("yields to an add-on, and takes over when that is removed", async () => {
    const cluster = await MemoryCluster.create(1, 1, { addons: [ADDON] });
    expect(getMetricsState(cluster)).toEqual(OTHER);
    expect(cluster.getHost("w-1").disk.images.join()).not.toContain("metrics-server");
    cluster.file.addons = [];
    await cluster.up({ removeAddons: ["metrics"] });
    expect(getMetricsState(cluster)).toEqual(BUILT_IN);
    cluster.file.addons = [ADDON];
    await cluster.up();
    expect(getMetricsState(cluster)).toEqual(OTHER);
    await expectConverged(cluster);
  });

  it.each([true, false])("leaves an APIService that was applied over its own, with enabled: %s", async (enabled) => {
    const cluster = await MemoryCluster.create(1, 1);
    cluster.api.objects.get(API_SERVICE_KEY).spec = OTHER_SPEC;
    cluster.file.metricsServer = { enabled };
    const { notes } = await cluster.up();
    expect(getMetricsState(cluster)).toEqual(OTHER);
    expect(notes.join().includes("the Service monitoring/metrics-server serves metrics.k8s.io")).toBe(enabled);
    await expectConverged(cluster);
  });

  it("fails the run that installs it while its API is unavailable", async () => {
    const cluster = await MemoryCluster.create(1, 1, { metricsServer: { enabled: false } });
    cluster.file.metricsServer = { enabled: true };
    let nowMs = performance.now();
    vi.spyOn(performance, "now").mockImplementation(() => nowMs);
    cluster.api.isFaulty = ({ kind }) => {
      if (kind === "APIService") nowMs += 1e6;
      return kind === "APIService";
    };
    await expect(cluster.up()).rejects.toThrow(/waited \d+ s for APIService/);
  });

  it("fails no other run while it is down", async () => {
    const cluster = await MemoryCluster.create(1, 1, { upgrade: { timeoutSeconds: 10 } });
    cluster.api.isFaulty = ({ metadata }) => metadata.name.includes("metrics");
    cluster.addNode("w-2");
    expect((await cluster.up()).notes.join()).toContain("hawser-metrics-server is not rolled out");
  });
});

describe("local-path", () => {
  const storage = { localPath: { enabled: true } };
  const annotation = "storageclass.kubernetes.io/is-default-class";
  const otherClass = {
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata: { name: "fast", annotations: { [annotation]: "true" } },
  };
  const getDefaultAnnotation = ({ api }) => api.read("storageclasses//local-path").metadata.annotations[annotation];

  it("is the default class until the cluster has another", async () => {
    const cluster = await MemoryCluster.create(1, 1, { storage });
    expect(getDefaultAnnotation(cluster)).toBe("true");
    cluster.api.add(otherClass);
    expect((await cluster.up()).notes).toContain("local-path is not the default StorageClass, because fast is.");
    expect(getDefaultAnnotation(cluster)).toBe("false");
  });

  it("is never the default beside an add-on's default class", async () => {
    const cluster = await MemoryCluster.create(1, 1, { storage, addons: [{ name: "san", objects: [otherClass] }] });
    expect(getDefaultAnnotation(cluster)).toBe("false");
  });

  it("puts the helper pod's image on every node", async () => {
    const cluster = await MemoryCluster.create(1, 1, { storage, artifacts: { registry: { host: "r.example.org" } } });
    const image = "r.example.org/library/busybox:1.37.0";
    expect(cluster.api.read("configmaps/local-path-storage/local-path-config").data["helperPod.yaml"]).toContain(image);
    for (const name of ["cp-1", "w-1"]) expect(cluster.getHost(name).disk.images).toContain(image);
  });

  it("refuses a directory that down would empty", () => {
    expect(listProblems(buildClusterInput({ storage: { localPath: { directory: "/var/lib/kubelet/v" } } }))).toEqual([
      expect.stringContaining("would be emptied by `down`"),
    ]);
  });
});
