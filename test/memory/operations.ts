/** The agent's operations on a `MemoryHost`. */
import { setImmediate as yieldTurn } from "node:timers/promises";
import { rootCertificates } from "node:tls";
import { difference, pick, union, without } from "es-toolkit";
import { getObjectKey } from "../../src/blueprint/objects.ts";
import { createHostRecord } from "../../src/inventory/testing.ts";
import { Kube } from "../../src/kube/client.ts";
import { CONTROL_PLANE, PATHS, UNITS } from "../../src/protocol/paths.ts";
import { COMPONENTS } from "../../src/protocol/rpc.ts";
import { createFileRecord } from "../../src/state/host-record.ts";
import { HawserError } from "../../src/util/errors.ts";
import { createDisk, type MemoryHost, YEAR_MS } from "./host.ts";

/** Long enough for any step that may run beside a restart to begin. */
const RESTART_TURN_COUNT = 30;
const GATEWAY = { address: "198.51.100.1", mac: "02:00:00:00:00:01" };

async function waitForRestart() {
  for (let turn = 0; turn < RESTART_TURN_COUNT; turn++) await yieldTurn();
}

/** Those that change nothing. */
export function createReadOperations(host: MemoryHost, session: object) {
  const { cluster } = host;
  const requestApi = async (request) => {
    if (!host.servesApi) throw new Error("ECONNREFUSED");
    return cluster.api.handle(request);
  };
  return {
    lock() {
      host.lockOwner ??= session;
      return host.lockOwner === session ? {} : { heldBy: "another run" };
    },
    observe: () => host.observe(),
    async observeCluster() {
      const kube = new Kube(requestApi);
      const nodes = await kube.list("/api/v1/nodes");
      const objects = await Promise.all((host.disk.applied?.objects ?? []).map((ref) => kube.read(ref)));
      const entries = objects.filter(Boolean).map((object) => [getObjectKey(object), object]);
      return { nodes, objects: Object.fromEntries(entries), unreadable: {} };
    },
    sendKubeRequest: requestApi,
    readFiles: ({ paths }) => Object.fromEntries(paths.map((path) => [path, host.disk.files[path]?.content])),
    createPki: () => ({ "ca.crt": rootCertificates[0], "ca.key": "key" }),
    readPki: () => host.disk.pki,
    issueCredential: () => "credential",
    listChangedComponents: () => host.listChangedComponents(),
    checkQuorumWithout({ name, isPermanent }) {
      const others = without(cluster.etcdVoters, name);
      const size = isPermanent ? others.length : cluster.etcdVoters.length;
      if (others.filter((other) => cluster.getHost(other).runsEtcd).length * 2 <= size)
        throw new HawserError(`without ${name}, etcd would have no quorum`);
    },
    async awaitLocalHealth() {
      await waitForRestart();
      if (host.isFaulty) throw new HawserError("kubelet.service is crash-looping");
      if (host.isBroken) throw new HawserError("the node is not Ready");
      host.isRestarting = false;
    },
    checkEndpoint({ endpoint }) {
      if (cluster.deadEndpoints.includes(endpoint)) throw new HawserError("ECONNREFUSED");
    },
    resolveNeighbors: ({ addresses }) =>
      Object.fromEntries(addresses.map((address) => [address, address === GATEWAY.address ? GATEWAY.mac : null])),
    inspectFloatingAddresses() {
      const { virtualIp } = JSON.parse(host.disk.files[PATHS.agentConfig].content).duties.floatingAddresses;
      const addresses = virtualIp ? [{ address: virtualIp, isHeld: host.name === "cp-1" }] : [];
      return { addresses, pending: [], isSynced: true, macAddresses: [] };
    },
    links: () => host.observe().machine.links,
    attempt: ({ attempts }) =>
      attempts.map(({ address }) => (cluster.deadEndpoints.includes(address) ? "no answer" : null)),
    attemptFromPod: ({ attempts }) => attempts.map(() => null),
    ...Object.fromEntries(
      ["awaitComponents", "awaitDeparture", "findFault", "listSyncedControllers", "runKubeadmPreflight"].map((name) => [
        name,
        () => {},
      ]),
    ),
  };
}

export function createWriteOperations(host: MemoryHost) {
  const { cluster, disk } = host;
  const { record } = disk;
  const scheduleRestarts = (restarts = []) => {
    record.pending = union(record.pending, restarts);
  };
  const startUnits = ({ units }) => {
    const restarted = units.filter((unit) => record.pending.includes(unit) && disk.activeUnits.includes(unit));
    if (restarted.length > 0) cluster.recordRestart(host);
    if (restarted.includes(UNITS.kubelet) || difference(units, disk.activeUnits).includes(UNITS.kubelet)) {
      disk.kubeletVersion = record.artifacts.kubelet?.version ?? disk.kubeletVersion;
      cluster.reportedNodes.set(host.name, disk.kubeletVersion);
    }
    for (const state of ["activeUnits", "enabledUnits"]) disk[state] = union(disk[state], units);
    record.units = union(record.units, units);
    record.pending = record.pending.filter(
      (unit) => unit === CONTROL_PLANE || (unit.includes(".") && !units.includes(unit)),
    );
  };
  const stopComponents = async ({ components }) => {
    if (components.some((name) => name in disk.manifests)) cluster.recordRestart(host);
    cluster.protectQuorum(`stopping ${host.name}`, () => {
      for (const name of components) delete disk.manifests[name];
    });
    await waitForRestart();
  };
  const installManifests = async ({ components }) => {
    const replaced = components.filter((name) => name in disk.manifests && disk.manifests[name] !== disk.generated);
    if (replaced.length > 0) await stopComponents({ components: replaced });
    for (const name of components) disk.manifests[name] = disk.generated;
    disk.hasEtcdData = true;
    if (record.etcd?.state === "new" && cluster.etcdVoters.length === 0)
      cluster.etcdVoters = record.etcd.members.split(",").map((member) => member.split("=")[0]);
  };
  const findHost = (peerUrl) => cluster.hosts.find(({ address }) => peerUrl.includes(`${address}:`));
  return {
    installPackages({ executables }) {
      disk.record = { ...(record ?? createHostRecord()), programs: executables };
    },
    adoptAgent() {
      disk.hasCurrentAgent = true;
      scheduleRestarts([UNITS.agent]);
    },
    installArtifacts({ artifacts }) {
      for (const { name, version, restarts } of artifacts) {
        record.artifacts[name] = { version, files: {} };
        scheduleRestarts(restarts);
      }
    },
    pullImage: ({ reference }) => void disk.images.push(reference),
    apply({ write, remove, modules, sysctls }) {
      for (const file of write) {
        const { path, content, mode, restarts } = file;
        disk.files[path] = { content, mode };
        record.files[path] = createFileRecord(file);
        scheduleRestarts(restarts);
      }
      for (const path of remove) {
        scheduleRestarts(record.files[path].restarts);
        delete disk.files[path];
        delete record.files[path];
      }
      record.modules = modules;
      disk.sysctls = sysctls;
    },
    startUnits,
    recordApplied(applied) {
      disk.applied = applied;
    },
    enroll({ pki, members: _, ...identity }) {
      Object.assign(record, identity);
      disk.pki = pki;
    },
    installCredential() {
      disk.credentialExpiry = Date.now() + YEAR_MS;
      scheduleRestarts([UNITS.kubelet]);
    },
    installToken({ token }) {
      disk.token = JSON.parse(token);
    },
    generateControlPlane() {
      disk.generated = `${host.kubeadmConfig}# ${cluster.writes.length}`;
      record.pending = without(record.pending, CONTROL_PLANE);
    },
    installManifests,
    stopComponents,
    async replaceComponents({ units, newKubelet }) {
      await stopComponents({ components: newKubelet ? COMPONENTS : host.listChangedComponents() });
      startUnits({ units });
      await installManifests({ components: COMPONENTS });
    },
    addEtcdLearner: ({ name, peerUrl }) => `${name}=${peerUrl}`,
    promoteEtcdMember: ({ peerUrl }) =>
      cluster.protectQuorum("promoting a member", () => {
        cluster.etcdVoters = union(cluster.etcdVoters, [findHost(peerUrl).name]);
      }),
    removeEtcdMember: ({ name }) =>
      cluster.protectQuorum(`removing ${name}`, () => {
        cluster.etcdVoters = without(cluster.etcdVoters, name);
      }),
    sealEtcd() {
      record.etcdIdentity = cluster.etcdIdentity;
    },
    publishKubeconfig({ mode }) {
      disk.kubeconfigMode = mode;
    },
    takeSnapshot: () => ({ path: "snapshot.tar" }),
    deleteTable() {},
    markInterrupted({ interrupted }) {
      record.interrupted = interrupted || undefined;
    },
    saveCheckpoint() {
      disk.checkpoint ??= structuredClone({
        disk: pick(disk, ["files", "generated", "hasCurrentAgent"]),
        record: pick(record, ["files", "artifacts"]),
      });
    },
    discardCheckpoint() {
      disk.checkpoint = undefined;
    },
    async restoreCheckpoint() {
      Object.assign(record, disk.checkpoint.record, { pending: [UNITS.kubelet] });
      Object.assign(disk, disk.checkpoint.disk, { checkpoint: undefined });
      startUnits({ units: [UNITS.kubelet] });
      if (disk.generated) await installManifests({ components: COMPONENTS });
    },
    releaseAddresses: () => true,
    drain: ({ node }) => cluster.recordEviction(cluster.getHost(node)),
    applyPendingFirewall({ policy, listed }) {
      disk.firewall = { policy, admitted: listed };
    },
    updateAllowlist({ listed }) {
      disk.firewall.admitted = listed;
    },
    removeFirewall() {
      disk.firewall = undefined;
    },
    reset() {
      cluster.deletions.push(`host ${host.name}`);
      cluster.protectQuorum(`wiping ${host.name}`, () => {
        host.disk = createDisk();
      });
      return { kept: [] };
    },
    ...Object.fromEntries(["download", "confirmFirewall", "uploadKubeadmConfig"].map((name) => [name, () => {}])),
  };
}
