/** Hosts, the API and etcd's membership in memory, behind the real planner and graph runner. */

import { setImmediate as yieldTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { beforeEach, vi } from "vitest";
import { getObjectKey } from "../../src/blueprint/objects.ts";
import * as duringUp from "../../src/execute/network-checks.ts";
import { CHECKPOINT_PREFIX } from "../../src/execute/steps/workload-checkpoint.ts";
import { subtractAllowlist } from "../../src/firewall/allowlist.ts";
import { parseSpec, plan, type UpOptions, up } from "../../src/index.ts";
import { ConnectionPool } from "../../src/inventory/connection-pool.ts";
import { Ssh } from "../../src/ssh/client.ts";
import { UnreachableError } from "../../src/ssh/errors.ts";
import * as knownHosts from "../../src/ssh/known-hosts.ts";
import { MemoryApi } from "./api.ts";
import { MemoryHost, YEAR_MS } from "./host.ts";
import { createReadOperations, createWriteOperations } from "./operations.ts";

const HOST_NAMES = [1, 2, 3, 4, 5].flatMap((number) => [`cp-${number}`, `w-${number}`]);

let current: MemoryCluster;

/** Sends the logins of a test file to the cluster that was created last. */
export function useMemoryHosts() {
  beforeEach(() => {
    vi.spyOn(ConnectionPool.prototype, "login").mockImplementation(async function (target) {
      return current.openSession(target, this);
    });
    const child = { exitCode: 0, stdin: { end() {} }, stdout: { resume() {} }, kill() {} };
    vi.spyOn(Ssh.prototype, "run").mockResolvedValue({ child, ended: Promise.resolve("") });
    vi.spyOn(knownHosts, "replaceHostKey").mockResolvedValue();
    // Paths between hosts are tested with real packets.
    vi.spyOn(duringUp, "preflight").mockResolvedValue();
    return () => vi.restoreAllMocks();
  });
}

export class MemoryCluster {
  readonly hosts = HOST_NAMES.map((name, index) => new MemoryHost(this, name, `198.51.100.${index + 11}`));
  readonly api = new MemoryApi({
    getNodeStatus: (name) => this.getHost(name)?.getNodeStatus(),
    issueToken: (nodeUid) => this.issueToken(nodeUid),
    onWrite: (before, after) => this.recordApiWrite(before, after),
  });
  readonly etcdIdentity = { clusterId: "1", marker: "kube-system", revision: 1 };
  etcdVoters: string[] = [];
  /** The kubelet version that each Node has reported. */
  readonly reportedNodes = new Map<string, string>();
  deadEndpoints: string[] = [];
  file = { name: "test", kubernetes: { version: "1.36" }, ingress: { controller: "none" }, nodes: [] };

  /** What the latest `up` did. */
  writes: { host?: string; operation: string }[] = [];
  restartedNodes = new Set<string>();
  evictedNodes = new Set<string>();
  deletions: string[] = [];
  /** The most nodes of each role that it had taken out of service at once. */
  peakDisruption = { worker: 0, "control-plane": 0 };
  /** Losses of etcd's quorum, and writes without the lock. */
  readonly violations: string[] = [];
  /** Called before each write to a host. */
  onWrite = (_: { host: string; operation: string }) => {};
  private nodesInService = new Set<string>();

  /** A running cluster. */
  static async create(controlPlaneCount: number, workerCount: number, settings = {}) {
    current = new MemoryCluster();
    const listNames = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}-${index + 1}`);
    for (const name of [...listNames("cp", controlPlaneCount), ...listNames("w", workerCount)]) current.addNode(name);
    Object.assign(current.file, settings);
    await current.up();
    return current;
  }

  getHost(name: string) {
    return this.hosts.find((host) => host.name === name);
  }

  addNode(name: string) {
    const { address, isControlPlane } = this.getHost(name);
    this.file.nodes.push({ name, address, roles: [isControlPlane ? "control-plane" : "worker"] });
  }

  removeNode(name: string) {
    this.file.nodes = this.file.nodes.filter((node) => node.name !== name);
  }

  plan(options: UpOptions = {}) {
    return plan(parseSpec(this.file), options);
  }

  up(options: UpOptions = {}) {
    Object.assign(this, { writes: [], deletions: [], restartedNodes: new Set(), evictedNodes: new Set() });
    this.peakDisruption = { worker: 0, "control-plane": 0 };
    const readyHosts = this.hosts.filter(({ name, isReady }) => isReady && this.api.read(`nodes//${name}`));
    this.nodesInService = new Set(readyHosts.map(({ name }) => name));
    for (const host of this.hosts) host.isRestarting = false;
    return up(parseSpec(this.file), options);
  }

  get hasQuorum() {
    return this.etcdVoters.filter((name) => this.getHost(name).runsEtcd).length * 2 > this.etcdVoters.length;
  }

  /** With fewer than three voters, a restart cannot keep the quorum. */
  protectQuorum(action: string, change: () => void) {
    const hadQuorum = this.hasQuorum && this.etcdVoters.length >= 3;
    change();
    if (hadQuorum && !this.hasQuorum) this.violations.push(`${action} lost etcd's quorum`);
  }

  listNodeAdmissions() {
    const hosts = this.api.list("nodes").map(({ metadata }) => this.getHost(metadata.name));
    return hosts.map(({ address, isControlPlane }) => ({ address, controlPlane: isControlPlane }));
  }

  recordRestart(host: MemoryHost) {
    if (!this.nodesInService.has(host.name)) return;
    this.restartedNodes.add(host.name);
    host.isRestarting = true;
    this.measureDisruption();
  }

  recordEviction({ name }: MemoryHost) {
    if (this.nodesInService.has(name)) this.evictedNodes.add(name);
    this.measureDisruption();
  }

  openSession({ name }, connections: ConnectionPool) {
    const host = this.getHost(name);
    if (!host.isPoweredOn) throw new UnreachableError("the connection timed out");
    const { promise: lost, resolve } = Promise.withResolvers();
    const close = async () => {
      if (host.lockOwner === connections) host.lockOwner = undefined;
      resolve(connections.signal.reason);
    };
    connections.signal.addEventListener("abort", close);
    const call = async (operation, input) => {
      await yieldTurn();
      connections.signal.throwIfAborted();
      const read = createReadOperations(host, connections)[operation];
      if (!read) this.recordHostWrite(name, operation, connections);

      const result = await (read ?? createWriteOperations(host)[operation])(input && JSON.parse(JSON.stringify(input)));
      return operation === "observe" ? { ...JSON.parse(JSON.stringify(result)), machine: result.machine } : result;
    };
    return { name, target: { name }, lost, close, call };
  }

  private issueToken(nodeUid: string) {
    const [issuer] = this.hosts.find(({ servesApi }) => servesApi).listIssuers();
    return JSON.stringify({ nodeUid, issuer, issued: Date.now(), expires: Date.now() + YEAR_MS });
  }

  private measureDisruption() {
    const staying = this.file.nodes.filter(({ name }) => this.nodesInService.has(name));
    const disrupted = staying.filter(
      ({ name }) => this.getHost(name).isRestarting || this.api.read(`nodes//${name}`)?.spec.unschedulable,
    );
    for (const [role, peak] of Object.entries(this.peakDisruption))
      this.peakDisruption[role] = Math.max(peak, disrupted.filter(({ roles }) => roles.includes(role)).length);
  }

  private recordHostWrite(host: string, operation: string, connections: ConnectionPool) {
    this.onWrite({ host, operation });
    connections.signal.throwIfAborted();
    this.writes.push({ host, operation });
    const lockCount = this.etcdVoters.filter((name) => this.getHost(name).lockOwner === connections).length;
    if (this.etcdVoters.length > 0 && lockCount * 2 <= this.etcdVoters.length)
      this.violations.push(`${operation} on ${host} without a majority of the lock`);
  }

  private recordApiWrite(before, after) {
    const { kind, metadata } = after ?? before;
    // The health gate's pod, and the Service that precedes a drain.
    if (/^hawser-(health-gate|drain)-/.test(metadata.name)) return;
    this.writes.push({ host: kind === "Node" ? metadata.name : undefined, operation: getObjectKey(after ?? before) });
    // An agent drops an address that the operator vouched for once a Node has it.
    for (const { firewall } of kind === "Node" ? this.hosts.map(({ disk }) => disk) : [])
      if (firewall) firewall.admitted = subtractAllowlist(firewall.admitted, this.listNodeAdmissions());
    if (!after && !metadata.name.startsWith(CHECKPOINT_PREFIX)) this.deletions.push(getObjectKey(before));
    const listEvictingTaints = (node) => node?.spec?.taints?.filter(({ effect }) => effect === "NoExecute") ?? [];
    if (before && listEvictingTaints(after).length > listEvictingTaints(before).length)
      this.recordEviction(this.getHost(metadata.name));
    if (before?.spec?.template && after && !isDeepStrictEqual(before.spec.template, after.spec.template))
      this.restartedNodes.add(getObjectKey(after));
  }
}
