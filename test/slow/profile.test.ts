/** A live cluster enables the profile and disables it again, on the backend whose hosts keep their own addresses. */
import { beforeAll, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage, startHost, stopHost } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../lab/support/pods.ts";

const NODE_PORT = 30080;
const cluster = useCluster({ controlPlanes: 1, workers: 1 }, (file) => {
  file.network = { backend: "host-gw" };
});

const applyProfile = async (profile: string) => {
  cluster.edit((file) => Object.assign(file, { profile }));
  await cluster.up();
};
const getNodePortUrl = (node: string) => `http://${cluster.address(node)}:${NODE_PORT}`;
const fetchFromOtherNamespace = () =>
  Promise.all(
    ["http://backend.default.svc.cluster.local", getNodePortUrl("cp-1"), getNodePortUrl("w-1")].map((url) =>
      fetchFrom(cluster, "untrusted", "unauthorized", url).catch(() => "nothing"),
    ),
  );
const expectOpen = () =>
  waitUntil("the backend to respond", async () =>
    expect(await fetchFromOtherNamespace()).toEqual(Array(3).fill("backend")),
  );
const expectIsolated = async () => {
  const url = "http://backend.default.svc.cluster.local";
  expect(await waitUntil("its own namespace", () => fetchFrom(cluster, "default", "friend", url))).toBe("backend");
  await waitUntil("another host", () => cluster.sh("w-1", `curl -fsm2 ${getNodePortUrl("cp-1")}`), 20);
  expect(await fetchFromOtherNamespace()).toEqual(Array(3).fill("nothing"));
};

beforeAll(async () => {
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  await Promise.all([
    startWebPod(cluster, "default", "backend", "cp-1"),
    startWebPod(cluster, "default", "friend", "cp-1"),
    startWebPod(cluster, "untrusted", "unauthorized", "w-1"),
  ]);
  const spec = { type: "NodePort", selector: { app: "backend" }, ports: [{ port: WEB_PORT, nodePort: NODE_PORT }] };
  await cluster.kube.apply({ apiVersion: "v1", kind: "Service", metadata: { name: "node-port" }, spec });
  await cluster.kube.patch("/api/v1/namespaces/default/serviceaccounts/default", {
    imagePullSecrets: [{ name: "users-own" }],
  });
});

it("isolates a live cluster's pods, from NodePorts too", async () => {
  await expectOpen();
  await applyProfile("cis");
  await expectIsolated();
});

it("brings a worker back after a reboot, with the kernel's settings", async () => {
  await stopHost(cluster.lab, "w-1");
  await startHost(cluster.lab, "w-1");
  const url = "http://unauthorized.untrusted.svc.cluster.local";
  await waitUntil("its pod", () => fetchFrom(cluster, "untrusted", "unauthorized", url), 90);
  await expectIsolated();
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

it("prunes the profile's policies, and keeps the default service account", async () => {
  await applyProfile("default");
  expect(await cluster.kube.list("/apis/networking.k8s.io/v1/networkpolicies")).toEqual([]);
  expect(await cluster.kube.get("/api/v1/namespaces/default/serviceaccounts/default")).toMatchObject({
    imagePullSecrets: [{ name: "users-own" }],
  });
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});
