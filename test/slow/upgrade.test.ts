import type { V1Node } from "@kubernetes/client-node";
import { beforeAll, describe, expect, it } from "vitest";
import { getNotReadyReason, getObjectName } from "../../src/kube/nodes.ts";
import { BUSYBOX_IMAGE, importImage, packagesBundle, startHost, stopHost } from "../../src/lab/index.ts";
import { type ClusterFile, useCluster, waitUntil } from "../lab/support/cluster.ts";
import { createClients, listLostWrites, repeatUntilStopped, startWriter } from "../lab/support/load.ts";
import { computeFingerprints, listNodeSummaries, waitForAllReady } from "../lab/support/observe.ts";
import { buildWebPodSpec } from "../lab/support/pods.ts";
import { startRequestLoop, startService } from "../lab/support/service-load.ts";

const [OLD, NEW] = ["1.33.4", "1.34.3"];
const CONTROL_PLANES = ["cp-1", "cp-2", "cp-3"];
const HOSTS = [...CONTROL_PLANES, "w-1", "w-2", "w-3"];
const IGNORE = "hawser.io/ignore-during-upgrade";

const cluster = useCluster({ controlPlanes: 3, workers: 3, kubernetes: OLD, extraHosts: ["outsider"] });
let setNewVersion: (file: ClusterFile) => void;

beforeAll(async () => {
  const bundle = await packagesBundle(NEW);
  setNewVersion = (file) => {
    file.kubernetes.version = NEW;
    file.artifacts.bundle = bundle;
  };
  await importImage(cluster.lab, BUSYBOX_IMAGE);
});

async function expectPreconditionFailure(hosts: string[], message: string) {
  const before = await computeFingerprints(cluster, hosts);
  const result = await cluster.hawser(["up", "--yes"], { file: cluster.edit(setNewVersion, "new.yaml") });
  expect(result.stderr).toContain(message);
  expect(result.exitCode).toBe(1);
  expect(await computeFingerprints(cluster, hosts)).toEqual(before);
}

const listHostsExcept = (name: string) => HOSTS.filter((host) => host !== name);
const planWith = (change: (file: ClusterFile) => unknown, ...flags: string[]) =>
  cluster.json(["plan", ...flags], { file: cluster.edit((file) => [setNewVersion(file), change(file)], "new.yaml") });

describe("before an upgrade", () => {
  it("a pod that a drain would lose is named", async () => {
    const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "lone", namespace: "default" } };
    await cluster.kube.apply({
      ...pod,
      spec: buildWebPodSpec({ nodeName: "w-2", volumes: [{ name: "a", emptyDir: {} }] }),
    });
    await expectPreconditionFailure(HOSTS, "lose the emptyDir data of: default/lone on w-2");
    await cluster.kubectl(["delete", "pod", "lone"]);
  });

  it("a worker that is off uses up the budget", async () => {
    await stopHost(cluster.lab, "w-3");
    await expectPreconditionFailure(listHostsExcept("w-3"), "=10% allows 1 of 3 to be unavailable; 1 already is (w-3)");
  });

  it("a larger budget allows the upgrade, and the worker is skipped", async () => {
    const plan = await planWith((file) => Object.assign(file, { upgrade: { maxUnavailableWorkers: "67%" } }));
    expect(plan.skipped).toEqual([{ node: "w-3", reason: "the host is unreachable" }]);
  });

  it("an ignored worker is not counted", async () => {
    await cluster.kubectl(["label", "node", "w-3", `${IGNORE}=true`]);
    expect((await planWith(() => {})).skipped).toEqual([{ node: "w-3", reason: expect.stringContaining(IGNORE) }]);
    await cluster.kubectl(["label", "node", "w-3", `${IGNORE}-`]);
  });

  it("a repair proceeds with that worker off", async () => {
    await cluster.sh("w-1", "systemctl stop kubelet");
    await expectPreconditionFailure(listHostsExcept("w-3"), "2 already are (w-1, w-3)");
    await cluster.up();
    expect(await cluster.sh("w-1", "systemctl is-active kubelet")).toBe("active");
    await startHost(cluster.lab, "w-3");
    await waitUntil("its pods to be back", () => cluster.sh("w-3", "pgrep kube-proxy; pgrep traefik"), 120);
    await cluster.kubectl(["-n", "kube-system", "wait", "pods", "--all", "--for=condition=Ready", "--timeout=120s"]);
  });

  it("a control plane that is off stops it", async () => {
    await stopHost(cluster.lab, "cp-3");
    await expectPreconditionFailure(listHostsExcept("cp-3"), "cp-3: an unreachable control plane stops an upgrade");
    await startHost(cluster.lab, "cp-3");
    await waitForAllReady(cluster);
  });
});

describe(`an upgrade from ${OLD} to ${NEW}`, () => {
  it("fails no request, loses no write, and keeps within the budget", async () => {
    await startService(cluster);
    await cluster.kubectl(["cordon", "cp-2"]);
    const clients = await createClients(cluster, CONTROL_PLANES);
    const stopRequests = await startRequestLoop(cluster, HOSTS);
    const writer = startWriter(clients);
    const unavailableSets = new Set<string>();
    const stopWatching = repeatUntilStopped(clients, async (kube) => {
      const all = await kube.list<V1Node>("/api/v1/nodes");
      const unavailableNodes = all.filter(
        (node) => getNotReadyReason(node) || (node.spec?.unschedulable && getObjectName(node) !== "cp-2"),
      );
      unavailableSets.add(unavailableNodes.map(getObjectName).join());
    });

    cluster.edit(setNewVersion);
    const result = await cluster.hawser(["up", "--yes"]);
    const [requests, writes] = await Promise.all([stopRequests(), writer.stop(), stopWatching()]);
    console.info(result.stderr, { requests: requests.length, writes });

    expect(result.exitCode).toBe(0);
    expect(result.stderr).toMatch(/has saved .*_before-change\.tar/);
    expect.soft(requests.filter((line) => line !== "ok")).toEqual([]);
    expect(requests.length).toBeGreaterThan(100);
    expect(writer.acknowledged.length).toBeGreaterThan(100);
    expect(await listLostWrites(cluster.kube, writer.acknowledged)).toEqual([]);
    expect.soft([...unavailableSets].filter((names) => names.includes(","))).toEqual([]);
    expect([...unavailableSets]).toEqual(expect.arrayContaining(["w-1", "w-2", "w-3"]));
    // The operator's own cordon stays.
    expect(await listNodeSummaries(cluster)).toEqual(
      HOSTS.map((name) => ({ name, ready: true, cordoned: name === "cp-2", version: NEW })),
    );
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  }, 900_000);

  it("leaves a cluster that plain kubeadm can plan for", async () => {
    const pause = "ctr -n k8s.io images tag --force $(ctr -n k8s.io images ls -q | grep -m1 pause:)";
    const tag = `${pause} $(kubeadm config images list --kubernetes-version ${NEW} | grep /pause:)`;
    await Promise.all(HOSTS.map((host) => cluster.sh(host, tag)));
    expect(
      await cluster.sh(
        "cp-1",
        `kubeadm upgrade plan v${NEW} --ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration`,
      ),
    ).toContain(`Cluster version: ${NEW}`);
  });
});

it("a drain fails no request although no controller manager leads", async () => {
  const nodeName = "jsonpath={.items[0].spec.nodeName}";
  const removedNode = await cluster.kubectl(["get", "pods", "--selector=app=web", "--output", nodeName]);
  const stopRequests = await startRequestLoop(cluster, listHostsExcept(removedNode));
  await cluster.kube.patch("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager", {
    spec: { holderIdentity: "one-that-has-stopped", leaseDurationSeconds: 25 },
  });
  await Promise.all(CONTROL_PLANES.map((host) => cluster.sh(host, "pkill kube-controller")));
  await waitUntil("their restart", () =>
    Promise.all(CONTROL_PLANES.map((host) => cluster.sh(host, "curl -fks https://127.0.0.1:10257/healthz"))),
  );

  cluster.edit((file) => Object.assign(file, { nodes: file.nodes.filter(({ name }) => name !== removedNode) }));
  const result = await cluster.hawser(["up", "--yes", "--remove", removedNode]);
  const requests = await stopRequests();

  expect(result.exitCode).toBe(0);
  expect(new Set(requests)).toEqual(new Set(["ok"]));
  expect(await cluster.kubectl(["-n", "kube-system", "get", "services"])).not.toContain("hawser-drain");
});
