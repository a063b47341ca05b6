/** New pods on one node connect, as their first act, to a server on another that a policy isolates. */
import { expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { startWebPod, WEB_PORT } from "../lab/support/pods.ts";

const POD_COUNT = 80;

const cluster = useCluster({ workers: 2 }, (file) => Object.assign(file, { ingress: { controller: "none" } }));

it(`each of ${POD_COUNT} pods that start together gets its first connection, and no other pod does`, {
  timeout: 600_000,
}, async () => {
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  const server = await startWebPod(cluster, "default", "server", "w-1");
  await cluster.kube.apply({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "server", namespace: "default" },
    spec: {
      podSelector: { matchLabels: { app: "server" } },
      ingress: [{ from: [{ podSelector: { matchLabels: { app: "burst" } } }] }],
    },
  });
  const command = ["timeout", "5", "wget", "-qO-", `http://${server}:${WEB_PORT}`];
  const createPod = (name, app) =>
    cluster.kube.create("/api/v1/namespaces/default/pods", {
      metadata: { name, labels: { app } },
      spec: {
        nodeName: "w-2",
        restartPolicy: "Never",
        containers: [{ name: "client", image: BUSYBOX_IMAGE, command }],
      },
    });
  await Promise.all([
    ...Array.from({ length: POD_COUNT }, (_, index) => createPod(`burst-${index}`, "burst")),
    createPod("other", "other"),
  ]);
  const listPhases = async (app) =>
    (await cluster.kube.list(`/api/v1/namespaces/default/pods?labelSelector=app%3D${app}`)).map(
      ({ status }) => status.phase,
    );
  await waitUntil(
    "the pods to end",
    async () => expect([await listPhases("burst"), await listPhases("other")].join()).not.toMatch(/Pending|Running/),
    400,
  );
  expect((await listPhases("burst")).filter((phase) => phase === "Succeeded")).toHaveLength(POD_COUNT);
  expect(await listPhases("other")).toEqual(["Failed"]);
});
