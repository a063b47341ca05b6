/** Whole runs of `plan` and `up` against an in-memory cluster. */

import { isEqual } from "es-toolkit";
import { describe, expect, it, vi } from "vitest";
import { formatPlan } from "../src/cli/changes.ts";
import { withClusterLock } from "../src/execute/lock.ts";
import { applyFirewall, down, parseSpec } from "../src/index.ts";
import { PATHS, UNITS } from "../src/protocol/paths.ts";
import { MemoryCluster, useMemoryHosts } from "./memory/cluster.ts";
import { DEFAULT_ISSUER, FAULT_MARKER } from "./memory/host.ts";

useMemoryHosts();

const listOperations = (cluster, host) =>
  cluster.writes.filter((write) => write.host === host).map(({ operation }) => operation);
const listImpacts = ({ changes }) => [...new Set(changes.map(({ impact }) => impact))].sort();
const setKubeletFlag = (cluster, value) => Object.assign(cluster.file, { overrides: { kubeletArgs: { v: value } } });

it("creates a cluster, and then finds nothing to change", async () => {
  const cluster = await MemoryCluster.create(3, 2);
  expect(cluster.etcdVoters).toEqual(["cp-1", "cp-2", "cp-3"]);
  expect(await cluster.up()).toMatchObject({ changes: [], notReady: [], disruptive: false });
  expect([cluster.writes, cluster.violations]).toEqual([[], []]);
});

it("refuses to allow hosts into a CIS namespace while a NodePort there would bypass its isolation", async () => {
  const cluster = await MemoryCluster.create(1, 1, {
    profile: "cis",
    network: { plugin: "none", none: { enforcesPolicy: true } },
  });
  const addService = (annotations = {}) =>
    cluster.api.add({
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "shop", namespace: "default", annotations },
      spec: { type: "NodePort" },
    });
  addService();
  cluster.file.ingress = { mode: "hostNetwork" };
  await expect(cluster.up()).rejects.toThrow("externalIPs Services: default/shop");
  expect(cluster.writes).toEqual([]);
  addService({ "hawser.io/allow-any-client": "true" });
  await cluster.up();
  expect(cluster.api.read("validatingadmissionpolicies//hawser-external-services")).toBeDefined();
});

describe("an add-on's NodePort in a CIS namespace that allows hosts", () => {
  const network = { plugin: "none", none: { enforcesPolicy: true } };
  const settings = { profile: "cis", network, ingress: { mode: "hostNetwork" } };
  const buildAddons = (type) => {
    const service = { apiVersion: "v1", kind: "Service", metadata: { name: "shop" }, spec: { type } };
    return [{ name: "shop", namespace: "default", objects: [service] }];
  };

  it("is refused in a new cluster", async () => {
    await expect(MemoryCluster.create(1, 0, { ...settings, addons: buildAddons("NodePort") })).rejects.toThrow(
      "externalIPs Services: default/shop",
    );
  });

  it("is refused by the plan that adds it", async () => {
    const cluster = await MemoryCluster.create(1, 0, settings);
    cluster.file.addons = buildAddons("NodePort");
    await expect(cluster.plan()).rejects.toThrow("externalIPs Services: default/shop");
  });

  it("can become ClusterIP in the run that creates the admission policy", async () => {
    const cluster = await MemoryCluster.create(1, 0, { profile: "cis", network, addons: buildAddons("NodePort") });
    Object.assign(cluster.file, settings, { addons: buildAddons("ClusterIP") });
    await cluster.up();
    expect(cluster.api.read("services/default/shop").spec.type).toBe("ClusterIP");
  });
});

it("deletes the policy engine's table on every node before its DaemonSet, once flannel's policy is off", async () => {
  const cluster = await MemoryCluster.create(1, 1, { network: { plugin: "flannel" } });
  const listDeletions = () =>
    cluster.writes.flatMap(({ host, operation }) =>
      /^(deleteTable|DaemonSet.*kube-network-policies)$/.test(operation) ? [host ?? "DaemonSet"] : [],
    );
  expect(listDeletions()).toEqual(["DaemonSet"]);
  cluster.file.network.flannel = { networkPolicy: false };
  await cluster.up();
  expect(listDeletions()).toEqual(["cp-1", "w-1", "DaemonSet"]);
  expect((await cluster.up()).changes).toEqual([]);
});

it("says why a control plane restarts", async () => {
  const cluster = await MemoryCluster.create(1, 0);
  const listTargets = ({ changes }) => changes.map(({ target }) => target);
  expect(listTargets(await cluster.up({ renewCertificates: true }))).toContain(
    "the control plane, to renew its certificates",
  );
  const apiServer = { extraArgs: [{ name: "oidc-client-id", value: "a" }] };
  cluster.file.overrides = { kubeadm: { clusterConfiguration: { apiServer } } };
  expect(listTargets(await cluster.up())).toContain("the control plane, to apply its new configuration");
});

it("with a node down and an edit pending, advises an `up` without the edit, which works", async () => {
  const cluster = await MemoryCluster.create(3, 0);
  const { disk } = cluster.getHost("cp-2");
  disk.activeUnits = disk.activeUnits.filter((unit) => unit !== UNITS.kubelet);
  setKubeletFlag(cluster, "3");
  await expect(cluster.up()).rejects.toMatchObject({ fix: expect.stringMatching(/repair cp-2.*without the edit/) });
  setKubeletFlag(cluster, undefined);
  await cluster.up();
  setKubeletFlag(cluster, "3");
  expect(await cluster.up()).toMatchObject({ notReady: [], disruptive: true });
});

describe("a faulty change", () => {
  it("reaches one node, which gets its files back", async () => {
    const cluster = await MemoryCluster.create(3, 4, { upgrade: { maxUnavailableWorkers: 4 } });
    setKubeletFlag(cluster, FAULT_MARKER);
    await expect(cluster.up()).rejects.toMatchObject({ fix: expect.stringContaining("cp-1 is rolled back") });
    expect([...cluster.restartedNodes]).toEqual(["cp-1"]);
    expect(cluster.hosts.filter(({ isFaulty }) => isFaulty)).toEqual([]);
  });

  it("reaches one control plane although each has a failing component", async () => {
    const cluster = await MemoryCluster.create(3, 0);
    for (const host of cluster.hosts) host.failingComponents = ["kube-scheduler"];
    setKubeletFlag(cluster, FAULT_MARKER);
    await expect(cluster.up()).rejects.toThrow("crash-looping");
    expect([...cluster.restartedNodes]).toEqual(["cp-1"]);
  });

  it("of a workload is rolled back by the run that follows an interruption", async () => {
    const cluster = await MemoryCluster.create(1, 1);
    const readConfig = () => cluster.api.read("configmaps/kube-system/kube-proxy").data;
    const readTemplate = () => cluster.api.read("daemonsets/kube-system/kube-proxy").spec.template;
    const [config, template] = [readConfig(), readTemplate()];
    cluster.api.isFaulty = ({ metadata }) => metadata.name === "kube-proxy" && !isEqual(readConfig(), config);
    cluster.file.overrides = { kubeProxy: { oomScoreAdj: 1 } };
    const controller = new AbortController();
    const onEvent = ({ id }) => id === "ready" && controller.abort(new Error("interrupted"));
    await expect(cluster.up({ signal: controller.signal, onEvent })).rejects.toThrow("interrupted");
    expect(readTemplate()).not.toEqual(template);

    let now = 0;
    vi.spyOn(performance, "now").mockImplementation(() => (now += 3_600_000));
    await expect(cluster.up()).rejects.toMatchObject({ fix: expect.stringContaining("kube-proxy is rolled back") });
    expect([readConfig(), readTemplate()]).toEqual([config, template]);
    expect(cluster.api.list("secrets")).toEqual([]);
  });

  it("of dns.upstreams to resolvers that do not respond changes nothing", async () => {
    const cluster = await MemoryCluster.create(1, 1);
    cluster.deadEndpoints = ["192.0.2.53"];
    cluster.file.dns = { upstreams: ["192.0.2.53"] };
    await expect(cluster.up()).rejects.toThrow("no resolver in dns.upstreams responds to cp-1, w-1");
    expect(cluster.writes).toEqual([]);
    cluster.file.dns.upstreams.push("192.0.2.54");
    await cluster.up();
    expect(cluster.api.read("configmaps/kube-system/coredns").data.Corefile).toContain("192.0.2.54");
  });

  it("of the agent's executable reaches one node, which gets its agent back", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    for (const { disk } of cluster.hosts) disk.hasCurrentAgent = false;
    cluster.onWrite = ({ host, operation }) => {
      if (/adoptAgent|restoreCheckpoint/.test(operation)) cluster.getHost(host).isBroken = operation === "adoptAgent";
    };
    await expect(cluster.up()).rejects.toMatchObject({ fix: expect.stringContaining("cp-1 is rolled back") });
    expect(cluster.writes.filter(({ operation }) => operation === "adoptAgent")).toHaveLength(1);
    expect(cluster.getHost("cp-1").disk.hasCurrentAgent).toBe(false);
  });
});

describe("a node in service", () => {
  it("that was joined by hand is drained within the budget, after a snapshot", async () => {
    const cluster = await MemoryCluster.create(3, 3);
    const joined = ["cp-2", "cp-3", "w-1", "w-2"];
    for (const name of joined) Object.assign(cluster.getHost(name).disk, { record: undefined, applied: undefined });
    cluster.file.kubernetes.version = "1.37";
    expect((await cluster.up()).disruptive).toBe(true);
    expect([...cluster.evictedNodes]).toEqual(expect.arrayContaining(joined));
    expect(cluster.peakDisruption).toEqual({ worker: 1, "control-plane": 1 });
    expect(listOperations(cluster, "cp-1")).toContain("takeSnapshot");
    expect([cluster.violations, (await cluster.plan()).changes]).toEqual([[], []]);
  });

  it("whose kubelet is not enabled is still rolled", async () => {
    const cluster = await MemoryCluster.create(1, 3);
    for (const { disk } of cluster.hosts)
      disk.enabledUnits = disk.enabledUnits.filter((unit) => unit !== UNITS.kubelet);
    setKubeletFlag(cluster, "3");
    expect((await cluster.up()).disruptive).toBe(true);
    expect(cluster.peakDisruption.worker).toBe(1);
  });

  it("is rolled when a new worker's narrow link lowers the MTU", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    cluster.addNode("w-3");
    cluster.getHost("w-3").linkMtu = 1300;
    expect(listImpacts(await cluster.up())).toEqual(["none", "restart"]);
    expect(cluster.peakDisruption.worker).toBe(1);
  });

  it("that is not Ready is named although nothing changes", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    cluster.getHost("w-2").isBroken = true;
    expect(await cluster.plan()).toMatchObject({ changes: [], notReady: ["w-2"] });
  });
});

describe("the impact", () => {
  it("of a NoExecute taint is an eviction", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    cluster.file.nodes[1].taints = ["a=b:NoSchedule"];
    expect((await cluster.plan()).disruptive).toBe(false);
    cluster.file.nodes[1].taints = ["a=b:NoExecute"];
    const { changes, disruptive } = await cluster.plan();
    expect(changes).toContainEqual(expect.objectContaining({ target: "Node/w-1", impact: "evict" }));
    expect(disruptive).toBe(true);
  });

  it("of a named removal is shown, and needs no further approval", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    cluster.removeNode("w-2");
    const plan = await cluster.plan({ remove: ["w-2"] });
    expect([listImpacts(plan), plan.disruptive]).toEqual([["delete", "evict", "none"], false]);
  });

  it("of new DNS upstreams is a restart of CoreDNS", async () => {
    const cluster = await MemoryCluster.create(1, 0, { dns: { upstreams: ["192.0.2.53"] } });
    cluster.file.dns.upstreams = ["192.0.2.54"];
    expect(listImpacts(await cluster.plan())).toContain("restart");
  });

  it("of a new node is none", async () => {
    const cluster = await MemoryCluster.create(1, 1);
    for (const name of ["cp-2", "w-2"]) cluster.addNode(name);
    expect(listImpacts(await cluster.up())).toEqual(["none"]);
    expect([...cluster.restartedNodes]).toEqual([]);
  });
});

describe("pruning an add-on's object", () => {
  const buildObject = (kind, name, owner?) => ({
    apiVersion: kind === "Database" ? "example.org/v1" : kind === "StatefulSet" ? "apps/v1" : "v1",
    kind,
    metadata: {
      name,
      namespace: "default",
      ...(owner && { ownerReferences: [{ apiVersion: owner.apiVersion, kind: owner.kind, ...owner.metadata }] }),
    },
  });

  it("needs approval, follows a snapshot, and keeps the claims and Secrets that it owns", async () => {
    const settings = buildObject("ConfigMap", "settings");
    const addons = [{ name: "shop", objects: [settings, buildObject("Database", "orders")] }];
    const cluster = await MemoryCluster.create(1, 1, { addons });
    const database = cluster.api.read("databases/default/orders");
    const statefulSet = cluster.api.add(buildObject("StatefulSet", "orders", database));
    cluster.api.add(buildObject("PersistentVolumeClaim", "data", statefulSet));
    cluster.api.add(buildObject("Secret", "password", database));

    addons[0].objects = [settings];
    expect((await cluster.up()).disruptive).toBe(true);
    expect(cluster.deletions).toEqual(["Database.example.org/default/orders", "StatefulSet.apps/default/orders"]);
    expect(cluster.writes[0].operation).toBe("takeSnapshot");
  });

  it("deletes a webhook before it applies anything", async () => {
    const webhook = { ...buildObject("ValidatingWebhookConfiguration", "dead"), metadata: { name: "dead" } };
    const addons = [
      { name: "webhook", objects: [{ ...webhook, apiVersion: "admissionregistration.k8s.io/v1" }] },
      { name: "shop", objects: [buildObject("ConfigMap", "settings")] },
    ];
    const cluster = await MemoryCluster.create(1, 1, { addons });
    addons.shift();
    addons[0].objects[0].data = { changed: "yes" };
    await cluster.up({ removeAddons: ["webhook"] });
    expect(listOperations(cluster, undefined)).toEqual([
      "ValidatingWebhookConfiguration.admissionregistration.k8s.io/dead",
      "ConfigMap/default/settings",
    ]);
  });
});

describe("a change of kubernetes.endpoint", () => {
  const [LOCAL, REMOTE] = ["127.0.0.1:6444", "api.example.org:6443"];
  const BALANCER_MANIFEST = `${PATHS.manifests}/api-balancer.yaml`;
  const readEndpoint = (text) => /server: https:\/\/(\S+)/.exec(text)?.[1];

  /** At every write, each client's endpoint has a balancer, or a name in every API server's certificate. */
  function expectWorkingEndpoints(cluster, interrupt = () => {}) {
    const failures = new Set();
    cluster.onWrite = () => {
      const hosts = cluster.file.nodes.map(({ name }) => cluster.getHost(name));
      const proxy = readEndpoint(cluster.api.read("configmaps/kube-system/kube-proxy").data["kubeconfig.conf"]);
      for (const { name, disk } of hosts) {
        const endpoints = [proxy, readEndpoint(disk.files[PATHS.kubeletKubeconfig].content)];
        if (endpoints.includes(LOCAL) && !disk.files[BALANCER_MANIFEST]) failures.add(`${name} has no balancer`);
        const lacksName = ({ disk }) => disk.manifests["kube-apiserver"]?.includes("api.example.org") === false;
        if (endpoints.includes(REMOTE) && hosts.some(lacksName)) failures.add(`${name} gets a wrong certificate`);
      }
      interrupt();
    };
    return async (endpoint) => {
      expect([[...failures], (await cluster.plan()).changes]).toEqual([[], []]);
      const { files } = cluster.getHost("w-1").disk;
      expect([readEndpoint(files[PATHS.kubeletKubeconfig].content), BALANCER_MANIFEST in files]).toEqual([
        endpoint,
        endpoint === LOCAL,
      ]);
    };
  }

  it("keeps every client connected, in both directions", async () => {
    const cluster = await MemoryCluster.create(3, 2);
    const expectEndpoint = expectWorkingEndpoints(cluster);
    cluster.file.kubernetes.endpoint = REMOTE;
    expect((await cluster.plan()).notes.join()).toContain("stage 1 of 3");
    await cluster.up();
    await expectEndpoint(REMOTE);
    delete cluster.file.kubernetes.endpoint;
    await cluster.up();
    await expectEndpoint(LOCAL);
  });

  it.each(
    [10, 30, 50, 70].flatMap((count) => [
      [count, REMOTE],
      [count, LOCAL],
    ]),
  )("interrupted after %i writes goes on to %s", async (writeCount, endpoint) => {
    const cluster = await MemoryCluster.create(2, 1);
    const controller = new AbortController();
    const interrupt = () => cluster.writes.length >= writeCount && controller.abort(new Error("interrupted"));
    const expectEndpoint = expectWorkingEndpoints(cluster, interrupt);
    cluster.file.kubernetes.endpoint = REMOTE;
    await expect(cluster.up({ signal: controller.signal })).rejects.toThrow("interrupted");
    if (endpoint === LOCAL) delete cluster.file.kubernetes.endpoint;
    await cluster.up();
    await expectEndpoint(endpoint);
  });

  it("restarts nothing if a node cannot reach the new one", async () => {
    const cluster = await MemoryCluster.create(1, 1);
    cluster.deadEndpoints = [REMOTE];
    cluster.file.kubernetes.endpoint = REMOTE;
    await expect(cluster.up()).rejects.toThrow(/w-1: .*ECONNREFUSED/);
    expect([...cluster.restartedNodes]).toEqual([]);
  });

  it("is refused while a node is left out", async () => {
    const cluster = await MemoryCluster.create(1, 2);
    cluster.file.kubernetes.endpoint = REMOTE;
    await expect(cluster.up({ limit: ["cp-1"] })).rejects.toThrow(/kubernetes.endpoint cannot change .*w-1, w-2/);
  });

  it("that has begun stays at its stage while a node is off, and holds up no repair", async () => {
    const cluster = await MemoryCluster.create(1, 2, { upgrade: { maxUnavailableWorkers: 2 } });
    const expectEndpoint = expectWorkingEndpoints(cluster);
    cluster.file.kubernetes.endpoint = REMOTE;
    const approve = ({ notes }) =>
      notes.join().includes("stage 2") ? Promise.reject(new Error("declined")) : undefined;
    await expect(cluster.up({ approve })).rejects.toThrow("declined");
    cluster.getHost("w-2").isPoweredOn = false;
    expect((await cluster.up()).notes.join()).toContain("The next stage waits");
    expect(cluster.getHost("w-1").disk.files).toHaveProperty([BALANCER_MANIFEST]);
    cluster.getHost("w-2").isPoweredOn = true;
    await cluster.up();
    await expectEndpoint(REMOTE);
  });

  it("takes one pass once the old one has failed, and no node is Ready", async () => {
    const cluster = await MemoryCluster.create(3, 1, { kubernetes: { endpoint: REMOTE } });
    for (const host of cluster.hosts) host.isBroken = true;
    cluster.onWrite = ({ host }) => {
      const { content } = cluster.getHost(host).disk.files[PATHS.kubeletKubeconfig];
      cluster.getHost(host).isBroken = readEndpoint(content) === REMOTE;
    };
    delete cluster.file.kubernetes.endpoint;
    await cluster.up();
    expect(await cluster.plan()).toMatchObject({ changes: [], notReady: [] });
  });
});

describe("a new token issuer", () => {
  const [OLD, NEW] = [DEFAULT_ISSUER, "https://id.example.org"];
  const listIssuers = (cluster) =>
    cluster.etcdVoters.map((name) => cluster.getHost(name).listIssuers()).filter(Boolean);
  const applyIssuers = (cluster, issuers, options?) => {
    const extraArgs = issuers.map((value) => ({ name: "service-account-issuer", value }));
    cluster.file.overrides = { kubeadm: { clusterConfiguration: { apiServer: { extraArgs } } } };
    return cluster.up(options);
  };

  it.each([
    ["at once", []],
    ["after it was listed on one control plane", [[OLD, NEW], { limit: ["cp-1"] }]],
    ["after both were listed", [[NEW, OLD]]],
  ])(
    "set %s is accepted everywhere before it signs, and the old one for another day",
    async (_, [issuers, options]) => {
      const cluster = await MemoryCluster.create(3, 1);
      const rejected = new Set();
      cluster.onWrite = () => {
        const lists = listIssuers(cluster);
        for (const issuer of [...lists.map(([signer]) => signer), cluster.getHost("w-1").disk.token.issuer])
          if (!lists.every((list) => list.includes(issuer))) rejected.add(issuer);
      };
      if (issuers) await applyIssuers(cluster, issuers, options);

      await applyIssuers(cluster, [NEW]);
      expect(listIssuers(cluster)).toEqual(Array(3).fill([NEW, OLD]));
      expect(cluster.getHost("w-1").disk.token.issuer).toBe(NEW);
      expect((await cluster.plan()).changes).toEqual([]);

      vi.spyOn(Date, "now").mockReturnValue(Date.now() + 26 * 3600 * 1000);
      await cluster.up();
      expect([listIssuers(cluster), [...rejected]]).toEqual([Array(3).fill([NEW]), []]);
    },
  );
});

describe("the lock", () => {
  it("gives no majority to new control planes in the file while another run holds the recorded one", async () => {
    const cluster = await MemoryCluster.create(1, 0);
    cluster.getHost("cp-1").lockOwner = {};
    for (const name of ["cp-2", "cp-3"]) cluster.addNode(name);
    await expect(cluster.up()).rejects.toThrow("The cluster is locked by another run");
  });

  it("needs no majority of the control planes that a committed restore replaces", async () => {
    const cluster = await MemoryCluster.create(3, 0);
    const spec = parseSpec({ ...cluster.file, nodes: cluster.file.nodes.slice(0, 1) });
    const checkMajority = (decided) => {
      cluster.getHost("cp-1").disk.record.restore = { decided };
      return withClusterLock(spec, {}, (_, lock) => lock.observer.add(spec.nodes).then(() => lock.checkMajority()));
    };
    await expect(checkMajority(false)).rejects.toThrow("Only 1 of 3");
    await expect(checkMajority(true)).resolves.toBeUndefined();
  });

  it.each([
    ["down", (spec) => down(spec, { name: "test" })],
    ["firewall --apply", (spec) => applyFirewall({ ...spec, nodes: spec.nodes.slice(2) })],
  ])("stops %s without a majority", async (_, runCommand) => {
    const cluster = await MemoryCluster.create(3, 1);
    await cluster.up();
    for (const name of ["cp-1", "cp-2"]) cluster.getHost(name).isPoweredOn = false;
    await expect(runCommand(parseSpec(cluster.file))).rejects.toThrow("the lock needs a majority");
    expect(cluster.writes).toEqual([]);
  });
});

it("waits for a worker whose Node is new, as after a restore of an older backup", async () => {
  const cluster = await MemoryCluster.create(1, 1, { upgrade: { timeoutSeconds: 10 } });
  const worker = cluster.getHost("w-1");
  cluster.api.objects.delete("nodes//w-1");
  const getStatus = vi.spyOn(worker, "getNodeStatus").mockReturnValue(undefined);
  const onEvent = ({ type, id }) =>
    type === "step-started" && id === "ready" && setTimeout(() => getStatus.mockRestore(), 100);
  await cluster.up({ onEvent });
  expect(worker.getNodeStatus()).toBeDefined();
});

it("opens the text of a plan with its impact, and folds what it only adds", async () => {
  const cluster = await MemoryCluster.create(1, 3);
  setKubeletFlag(cluster, "3");
  cluster.removeNode("w-3");
  cluster.addNode("w-4");
  const { changes } = await cluster.plan({ remove: ["w-3"] });
  const text = formatPlan(changes, {});
  expect(text.split("\n", 5).map((line) => line.split(/ {2,}/))).toEqual([
    ["IMPACT", "NODES", "CHANGES"],
    ["delete", "w-3", "delete Node/w-3"],
    ["delete", "w-3", "delete all that Hawser put on w-3"],
    ["evict", "w-3", "drain"],
    ["restart", "cp-1, w-1, w-2", "restart kubelet.service"],
  ]);
  expect(text).not.toContain("install kubelet");
  expect(formatPlan(changes, { full: true })).toContain("install kubelet");
});
