/** One cluster grows, loses hosts, shrinks, is destroyed and is restored. Each test depends on the previous one. */
import { readFile, writeFile } from "node:fs/promises";
import { describe, expect, it } from "vitest";
import { rebuildHost, startHost, stopHost } from "../../src/lab/index.ts";
import { useCluster } from "../lab/support/cluster.ts";
import { buildDropRule, REMOVE_RULES } from "../lab/support/network-faults.ts";
import { computeFingerprints, listEtcdMembers, listNodeSummaries, listProcesses } from "../lab/support/observe.ts";

let allNodes: { name: string; roles: string[] }[] = [];
const cluster = useCluster({ controlPlanes: 3, workers: 2 }, (file) => {
  allNodes = file.nodes;
  file.nodes = allNodes.filter(({ name }) => ["cp-1", "w-1"].includes(name));
  file.ingress = { controller: "none" };
});

const setNodes = (...names: string[]) =>
  cluster.edit((file) => Object.assign(file, { nodes: allNodes.filter(({ name }) => names.includes(name)) }));

async function runHawser(...args: string[]) {
  const result = await cluster.hawser([...args, "--yes"]);
  console.info(result.stderr);
  expect(result.exitCode).toBe(0);
  await cluster.connect();
  return result;
}

async function expectCluster(...names: string[]) {
  const controlPlanes = names.filter((name) => name.startsWith("cp-"));
  expect(await listNodeSummaries(cluster)).toMatchObject(names.map((name) => ({ name, ready: true, cordoned: false })));
  expect(await listEtcdMembers(cluster, controlPlanes[0] ?? "")).toEqual(controlPlanes);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
}

const isUnprovisioned = async (host: string) =>
  (await cluster.sh(host, "ls -d /etc/kubernetes /var/lib/hawser /var/lib/etcd/member 2>/dev/null || true")) === "";
const buildSecret = (name: string) => ({ apiVersion: "v1", kind: "Secret", metadata: { name, namespace: "default" } });

describe("scaling", () => {
  it("adds a worker, and restarts nothing elsewhere", async () => {
    const before = await listProcesses(cluster, ["cp-1", "w-1"]);
    setNodes("cp-1", "w-1", "w-2");
    await runHawser("up");
    await expectCluster("cp-1", "w-1", "w-2");
    expect(await listProcesses(cluster, ["cp-1", "w-1"])).toEqual(before);
  });

  it("removes a worker, and wipes it", async () => {
    setNodes("cp-1", "w-1");
    await runHawser("up", "--remove", "w-2");
    await expectCluster("cp-1", "w-1");
    expect(await isUnprovisioned("w-2")).toBe(true);
  });

  it("grows from one control plane to three, which a worker's balancer takes up without a restart", async () => {
    const getHaproxyPid = () => cluster.sh("w-1", "pgrep --oldest haproxy");
    const before = await getHaproxyPid();
    setNodes("cp-1", "cp-2", "cp-3", "w-1");
    await runHawser("up");
    await expectCluster("cp-1", "cp-2", "cp-3", "w-1");
    expect(await getHaproxyPid()).toBe(before);
    const third = cluster.lab.hosts.find(({ name }) => name === "cp-3")?.ipv4;
    const countProbesScript = `nft 'table ip seen { chain out { type filter hook output priority 0; meta skuid 99 ip daddr ${third} counter; }; }'
      sleep 3; nft list table ip seen; nft delete table ip seen`;
    expect(await cluster.sh("w-1", countProbesScript)).toMatch(/packets [1-9]/);
  });

  it("makes no new cluster on an unprovisioned first control plane whose peers are unreachable", async () => {
    await rebuildHost(cluster.lab, "cp-1");
    const others = ["cp-2", "cp-3", "w-1"];
    await Promise.all(others.map((host) => cluster.sh(host, "systemctl stop ssh")));
    const result = await cluster.hawser(["up", "--yes", "--replace", "cp-1"]);
    await Promise.all(others.map((host) => cluster.sh(host, "systemctl start ssh")));
    expect(result.stderr).toContain("cp-2");
    expect(result.exitCode).toBe(1);
    expect(await isUnprovisioned("cp-1")).toBe(true);
  });

  it("takes a rebuilt first control plane, with its new host key, only when told to", async () => {
    const refused = await cluster.hawser(["up", "--yes"]);
    expect(refused.stderr).toContain("--replace");
    expect(refused.exitCode).toBe(1);
    await runHawser("up", "--replace", "cp-1");
    await expectCluster("cp-1", "cp-2", "cp-3", "w-1");
  });

  it("renews every certificate", async () => {
    const getExpiries = async () => (await cluster.json(["status"])).nodes[1].expiries;
    const before = await getExpiries();
    await runHawser("certs", "renew");
    const after = await getExpiries();
    const unchanged = Object.keys(before).filter((name) => after[name] === before[name]);
    expect(unchanged.sort()).toEqual(
      ["agent", "ca.crt", "etcd/ca.crt", "front-proxy-ca.crt", "kubelet serving"].filter((name) => name in before),
    );
    const served = await cluster.sh(
      "cp-2",
      "curl -kvo /dev/null https://127.0.0.1:6443 2>&1 | sed -n 's/.*expire date: //p'",
    );
    expect(new Date(served).toISOString()).toBe(after["apiserver.crt"]);
  });

  it("restores a control plane's old manifests when the new ones fail, and stops", async () => {
    const before = await listProcesses(cluster, ["cp-2", "cp-3"]);
    const file = cluster.edit((file) => {
      file.upgrade = { timeoutSeconds: 25 };
      file.overrides.kubeadm.clusterConfiguration = {
        apiServer: { extraArgs: [{ name: "no-such-flag", value: "1" }] },
      };
    }, "broken.yaml");
    const result = await cluster.hawser(["up", "--yes"], { file });
    expect(result.stderr).toMatch(/unknown flag: --no-such-flag.*is rolled back, and is healthy/s);
    expect(await listProcesses(cluster, ["cp-2", "cp-3"])).toEqual(before);
    await runHawser("up");
    await expectCluster("cp-1", "cp-2", "cp-3", "w-1");
  });

  it("swaps a dead control plane for a new one in one run, and does not readmit it", async () => {
    await stopHost(cluster.lab, "cp-3");
    allNodes.push({ ...allNodes[4], name: "cp-4", roles: ["control-plane"] });
    setNodes("cp-1", "cp-2", "cp-4", "w-1");
    expect((await runHawser("up", "--remove", "cp-3")).stderr).toContain(
      "cp-3 is out of the cluster, but was not wiped",
    );
    await startHost(cluster.lab, "cp-3");
    const file = cluster.edit((file) => file.nodes.push(allNodes[2]), "readmit.yaml");
    expect((await cluster.hawser(["up", "--yes"], { file })).stderr).toContain(
      "removed from the cluster, but never wiped",
    );
    await expectCluster("cp-1", "cp-2", "cp-4", "w-1");
    await stopHost(cluster.lab, "cp-3");
  });

  it("shrinks from three control planes to one, the first among those that go", async () => {
    setNodes("cp-2", "w-1");
    await runHawser("up", "--remove", "cp-1", "--remove", "cp-4");
    await expectCluster("cp-2", "w-1");
    expect(await isUnprovisioned("cp-1")).toBe(true);
  });
});

describe("a backup", () => {
  const getArchivePath = () => `${cluster.lab.dir}/backup.tar`;

  it("is refused if damaged, before any host is touched", async () => {
    await cluster.kube.apply({ ...buildSecret("kept"), stringData: { key: "value" } });
    await cluster.json(["backup", "-o", getArchivePath()]);
    const damaged = `${cluster.lab.dir}/damaged.tar`;
    const bytes = await readFile(getArchivePath());
    bytes.writeUInt8(bytes.readUInt8(bytes.length - 100_000) ^ 1, bytes.length - 100_000);
    await writeFile(damaged, bytes);
    const before = await computeFingerprints(cluster, ["cp-2"]);
    expect((await cluster.hawser(["restore", damaged, "--yes"])).stderr).toContain("etcd.db is damaged");
    expect(await computeFingerprints(cluster, ["cp-2"])).toEqual(before);
  });

  it("takes the same hosts back, at a later revision, and keeps the old data", async () => {
    const later = await cluster.kube.apply(buildSecret("later"));
    await runHawser("restore", getArchivePath());
    expect(await cluster.kube.read(buildSecret("later"))).toBeUndefined();
    const { metadata } = await cluster.kube.apply(buildSecret("afterwards"));
    expect(Number(metadata.resourceVersion)).toBeGreaterThan(Number(later.metadata.resourceVersion));
    expect(await cluster.sh("cp-2", "ls /var/lib/etcd")).toContain("before-restore-");
    await expectCluster("cp-2", "w-1");
  });

  it("is not put on a fresh control plane that its peer cannot reach, and the running cluster is left alone", async () => {
    setNodes("cp-1", "cp-2", "w-1");
    const before = await listProcesses(cluster, ["cp-2"]);
    await cluster.sh("cp-1", buildDropRule("input", "tcp dport 2380 drop"));
    const refused = await cluster.hawser(["restore", getArchivePath(), "--yes"]);
    await cluster.sh("cp-1", REMOVE_RULES);
    expect(refused.stderr).toMatch(/TCP 2380 from .*\[port-blocked\]/);
    expect(refused.exitCode).toBe(1);
    expect(await listProcesses(cluster, ["cp-2"])).toEqual(before);
    expect(await cluster.kube.read(buildSecret("afterwards"))).toBeDefined();
  });

  it("is put on an old and a fresh control plane together, far past the revisions of its first restore", async () => {
    const writeAndGetRevision = async (name) =>
      Number((await cluster.kube.apply(buildSecret(name))).metadata.resourceVersion);
    const before = await writeAndGetRevision("before");
    await runHawser("restore", getArchivePath());
    expect(await cluster.kube.read(buildSecret("afterwards"))).toBeUndefined();
    expect(await writeAndGetRevision("after")).toBeGreaterThan(before + 1_000_000);
    await expectCluster("cp-1", "cp-2", "w-1");
  });

  it("is put on a control plane that was rebuilt, with its new host key", async () => {
    await rebuildHost(cluster.lab, "cp-1");
    await runHawser("restore", getArchivePath(), "--destroyed", "cp-1").finally(() => setNodes("cp-2", "w-1"));
    await runHawser("up", "--remove", "cp-1");
    await expectCluster("cp-2", "w-1");
  });

  it("brings the cluster back on fresh hosts once every control plane is declared destroyed", async () => {
    await stopHost(cluster.lab, "cp-2");
    setNodes("cp-1", "w-1");
    expect((await cluster.hawser(["up", "--yes"])).stderr).toContain("hawser restore");
    expect((await cluster.hawser(["restore", getArchivePath(), "--yes"])).stderr).toContain("--destroyed cp-2");
    // The files that an interrupted restore leaves.
    await cluster.sh("cp-1", "mkdir -p /var/lib/etcd/restoring /var/lib/etcd/lost+found");
    await runHawser("restore", getArchivePath(), "--destroyed", "cp-2");
    expect(await cluster.kube.read(buildSecret("kept"))).toMatchObject({ data: { key: btoa("value") } });
    await expectCluster("cp-1", "w-1");
  });
});

describe("down", () => {
  it("saves a snapshot first", async () => {
    await cluster.json(["down", "lab", "--yes"]);
    expect(await cluster.sh("cp-1", "ls /var/backups/hawser")).toContain("_before-down.tar");
    expect(await isUnprovisioned("cp-1")).toBe(true);
  });
});
