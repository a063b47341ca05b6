/** The API endpoint and the token issuer change on a cluster under load. */
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useCluster } from "../lab/support/cluster.ts";
import { computeFingerprints, listNodeSummaries } from "../lab/support/observe.ts";
import { startWebPod } from "../lab/support/pods.ts";
import { runUnderLoad, startService } from "../lab/support/service-load.ts";

const CONTROL_PLANES = ["cp-1", "cp-2", "cp-3"];
const HOSTS = [...CONTROL_PLANES, "w-1"];

const cluster = useCluster({ controlPlanes: 3, workers: 1, extraHosts: ["outsider"] }, (file) => {
  file.ingress = { controller: "none" };
});

/** A user's balancer: the first control plane that accepts the connection. */
const balancer = createServer(async (client) => {
  client.on("error", () => {});
  for (const name of CONTROL_PLANES) {
    const server = connect(6443, cluster.address(name));
    if (await once(server, "connect").catch(() => undefined)) return void pipeline(client, server, client, () => {});
  }
  client.destroy();
});
let endpoint = "";

beforeAll(async () => {
  await once(balancer.listen(0, cluster.lab.machine.ipv4), "listening");
  endpoint = `${cluster.lab.machine.ipv4}:${balancer.address().port}`;
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  await startService(cluster);
});
afterAll(() => void balancer.close());

async function applyUnderLoad(change) {
  cluster.edit(change);
  await runUnderLoad(cluster, HOSTS, async () => {
    const { stderr, exitCode } = await cluster.hawser(["up", "--yes"]);
    console.info(stderr);
    expect(exitCode, stderr).toBe(0);
  });
  expect(await listNodeSummaries(cluster)).toMatchObject(HOSTS.map(() => ({ ready: true, cordoned: false })));
  expect((await cluster.json(["plan"])).changes).toEqual([]);
}

it("changes nothing for an endpoint that does not respond", async () => {
  const before = await computeFingerprints(cluster, HOSTS);
  const file = cluster.edit((file) => (file.kubernetes.endpoint = `${cluster.address("outsider")}:6443`), "dead.yaml");
  expect((await cluster.hawser(["up", "--yes"], { file })).stderr).toMatch(/w-1: .*ECONNREFUSED/);
  expect(await computeFingerprints(cluster, HOSTS)).toEqual(before);
});

it("moves to a balancer of the user's", { timeout: 900_000 }, async () => {
  await applyUnderLoad((file) => Object.assign(file.kubernetes, { endpoint }));
  expect(await cluster.sh("w-1", "cat /etc/kubernetes/kubelet.conf")).toMatch(endpoint);
  expect(await cluster.sh("w-1", "ls /etc/kubernetes/manifests")).toBe("");
});

it("moves back to the nodes' own balancers", { timeout: 900_000 }, async () => {
  await applyUnderLoad((file) => delete file.kubernetes.endpoint);
  expect(await cluster.sh("w-1", "cat /etc/kubernetes/kubelet.conf")).toContain("127.0.0.1:6444");
});

it("changes the issuer, and goes on accepting a token of the old one", { timeout: 900_000 }, async () => {
  // It sorts after the old one, which kubeadm would therefore put first.
  const issuer = "https://tokens.example.org";
  const createToken = () => cluster.kubectl(["create", "token", "default"]);
  const oldToken = await createToken();
  const apiServer = { extraArgs: [{ name: "service-account-issuer", value: issuer }] };
  await applyUnderLoad((file) => Object.assign(file.overrides.kubeadm, { clusterConfiguration: { apiServer } }));
  expect(JSON.parse(Buffer.from((await createToken()).split(".")[1], "base64url").toString()).iss).toBe(issuer);
  const review = await cluster.kube.create("/apis/authentication.k8s.io/v1/tokenreviews", {
    spec: { token: oldToken },
  });
  expect(review.status.authenticated).toBe(true);
  await startWebPod(cluster, "default", "new", "w-1");
  const { all, exitCode } = await cluster.hawser(["check"]);
  expect(exitCode, all).toBe(0);
});
