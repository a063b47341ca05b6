/** The lab's own file on hosts as users have them: with Docker's firewall, another tool's nftables set, and a node joined by hand. */
import { mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useHosts, waitUntil } from "./support/cluster.ts";
import { listNodeSummaries } from "./support/observe.ts";
import { fetchFrom, startWebPod } from "./support/pods.ts";

const cluster = useHosts({ workers: 2 });
let allNodes: { name: string }[] = [];

const setNodes = (...names: string[]) =>
  cluster.edit((file) => Object.assign(file, { nodes: allNodes.filter(({ name }) => names.includes(name)) }));
const expectService = async (client: string, server: string) =>
  expect(await waitUntil(server, () => fetchFrom(cluster, "default", client, `http://${server}`))).toBe(server);

beforeAll(async () => {
  cluster.edit((file) => {
    allNodes = file.nodes;
    file.nodes[1].providerId = "example://w-1";
    file.ingress = { controller: "none" };
  });
  await cluster.sh("cp-1", "iptables-legacy -P FORWARD DROP");
  await cluster.sh(
    "w-1",
    "iptables -P FORWARD DROP; nft 'add table inet f2b; add set inet f2b banned { type ipv4_addr; }'",
  );
  // In place of installing kubeadm's packages on w-2.
  await cluster.up("--stage-only");
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  setNodes("cp-1", "w-1");
  cluster.edit((file) => Object.assign(file, { firewall: { joinCidrs: [`${cluster.address("w-2")}/32`] } }));
  await cluster.up();
  await cluster.connect();
  await Promise.all([
    startWebPod(cluster, "default", "client", "cp-1"),
    startWebPod(cluster, "default", "server", "w-1"),
  ]);
});

it("serves Services across nodes whose FORWARD policy is DROP", async () => {
  await expectService("client", "server");
  expect(await cluster.sh("w-1", "iptables -S FORWARD")).toContain("-P FORWARD DROP");
});

it("accepts pod traffic again once that chain has been flushed", async () => {
  await cluster.sh("w-1", "iptables -F FORWARD");
  await expectService("client", "server");
});

it("assigns a Node its provider ID, and refuses to change it", async () => {
  expect(await cluster.kube.get("/api/v1/nodes/w-1")).toMatchObject({ spec: { providerID: "example://w-1" } });
  const file = cluster.edit((file) => Object.assign(file.nodes[1], { providerId: "example://other" }), "other.yaml");
  expect((await cluster.hawser(["plan"], { file })).stderr).toContain(
    "w-1: providerId cannot change from example://w-1",
  );
});

it("changes no Node outside --limit, and reports the skipped node", async () => {
  const file = cluster.edit((file) => Object.assign(file.nodes[1], { taints: ["a=b:NoExecute"] }), "tainted.yaml");
  const { changes, skipped } = await cluster.json(["plan", "--limit", "cp-1"], { file });
  expect(changes.filter(({ target }) => target.startsWith("Node/"))).toEqual([]);
  expect(skipped).toEqual([{ node: "w-1", reason: "the node is excluded by --limit" }]);
});

it("does not lower a StrictHostKeyChecking of ssh_config", async () => {
  const directory = await mkdtemp(join(cluster.lab.disks, "ssh-"));
  await writeFile(join(directory, "config"), "StrictHostKeyChecking yes\n");
  await writeFile(join(directory, "ssh"), `#!/bin/sh\nexec /usr/bin/ssh -F ${directory}/config "$@"\n`, {
    mode: 0o755,
  });
  const ssh = { knownHosts: join(directory, "known_hosts"), hostKeyChecking: undefined };
  const file = cluster.edit((file) => Object.assign(file.ssh, ssh), "unknown-keys.yaml");
  const strict = await cluster.hawser(["plan"], { file, env: { PATH: `${directory}:${process.env.PATH}` } });
  expect(strict.stderr).toContain("cp-1: the host key is unknown");
  expect((await cluster.hawser(["plan"], { file })).exitCode).toBe(0);
});

it("keeps its versions when the file omits them, and names one that the bundle lacks", async () => {
  const omitted = cluster.edit((file) => delete file.kubernetes, "omitted.yaml");
  expect((await cluster.json(["plan"], { file: omitted })).changes).toEqual([]);
  const raised = cluster.edit((file) => Object.assign(file, { versions: { runc: "1.4.5" } }), "raised.yaml");
  expect((await cluster.hawser(["plan"], { file: raised })).stderr).toMatch(/has no runc 1\.4\.5 for \w+, only 1\.1\./);
});

describe("a node that is joined with the command that kubeadm prints", () => {
  it("runs pods that reach, and are reached from, the other nodes", async () => {
    await cluster.sh("w-2", await cluster.sh("cp-1", "kubeadm token create --print-join-command"));
    // `kubeadm join` returns before the kubelet has registered the Node.
    await cluster.kubectl(["wait", "node/w-2", "--for=create", "--timeout=120s"]);
    await cluster.kubectl(["wait", "node/w-2", "--for=condition=Ready", "--timeout=120s"]);
    await startWebPod(cluster, "default", "joined", "w-2");
    await expectService("joined", "server");
    await expectService("server", "joined");
  });

  it("is left alone by up, and keeps its network when joinCidrs is closed again", async () => {
    cluster.edit((file) => delete file.firewall);
    const { notes, changes } = await cluster.up();
    expect(notes).toContain("w-2 was joined by hand, and is left alone. List it in the file to have it adopted.");
    expect(changes.filter(({ action }) => action === "delete")).toEqual([]);
    await expectService("joined", "server");
  });

  it("is adopted once it is listed", async () => {
    setNodes("cp-1", "w-1", "w-2");
    await cluster.up();
    expect(await listNodeSummaries(cluster)).toMatchObject(Array(3).fill({ ready: true }));
    await expectService("joined", "server");
    expect(await cluster.kubectl(["-n", "kube-system", "get", "daemonsets", "-o", "name"])).not.toContain("joined");
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });
});

it("removes its FORWARD rules, pods' namespaces and the joined node's files at down, and leaves the policy", async () => {
  const listPodNamespaces = () => cluster.sh("w-1", "ip netns list");
  expect(await listPodNamespaces()).toContain("cni-");
  // A CNI plugin that cannot delete pods, as Calico's cannot without the API.
  await cluster.sh("w-1", "cp /usr/bin/false /opt/cni/bin/bridge");
  await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
  expect(await listPodNamespaces()).toBe("");
  expect(await cluster.sh("w-1", "iptables -S")).toBe("-P INPUT ACCEPT\n-P FORWARD DROP\n-P OUTPUT ACCEPT");
  expect(await cluster.sh("cp-1", "iptables-legacy -S")).not.toContain("HAWSER");
  expect(await cluster.sh("w-2", "find /etc/cni /opt /etc/hawser -type f 2>/dev/null || true")).toBe("");
});
