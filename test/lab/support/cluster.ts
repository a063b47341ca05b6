import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, afterEach, beforeAll } from "vitest";
import { parse, stringify } from "yaml";
import type { Kube } from "../../../src/kube/client.ts";
import { loadKubeClient } from "../../../src/kube/kubeconfig.ts";
import type { ExecOptions, Execution } from "../../../src/lab/exec.ts";
import {
  execOnHost,
  importImage,
  type Lab,
  type LabOptions,
  labDown,
  labUp,
  startHost,
  stopHost,
} from "../../../src/lab/index.ts";
import { waitFor } from "../../../src/util/wait.ts";

export const CLI = join(import.meta.dirname, "../../../dist/cli.js");

// biome-ignore lint/suspicious/noExplicitAny: tests edit the file freely, as a user would
export type ClusterFile = Record<string, any>;

/** Lab hosts, driven through the built `hawser` command. */
export class TestCluster {
  lab!: Lab;
  kube!: Kube;

  /** Runs `hawser ARGS -f cluster.yaml`. It does not throw on failure. */
  hawser(args: string[], options: { file?: string; env?: Record<string, string> } = {}) {
    const file = options.file ?? this.lab.clusterFile;
    return execa("node", [CLI, ...args, "-f", file], { reject: false, all: true, env: options.env, stdin: "ignore" });
  }

  /** Runs a command with --json that must succeed. */
  async json(args: string[], options?: Parameters<TestCluster["hawser"]>[1]) {
    const result = await this.hawser([...args, "--json"], options);
    if (result.exitCode !== 0)
      throw new Error(`hawser ${args.join(" ")} exited with ${result.exitCode}:\n${result.all}`);
    return JSON.parse(result.stdout);
  }

  up(...args: string[]) {
    return this.json(["up", "--yes", ...args]);
  }

  /** Points `kube`, and the lab's kubeconfig, at a control plane that is running. */
  async connect() {
    const { all, exitCode } = await this.hawser(["kubeconfig", "-o", this.lab.kubeconfig]);
    if (exitCode !== 0) throw new Error(all);
    this.kube = await loadKubeClient(this.lab.kubeconfig);
  }

  /** Changes cluster.yaml, or writes a changed copy under another name. Returns the path. */
  edit(change: (file: ClusterFile) => unknown, copy?: string) {
    const file = parse(readFileSync(this.lab.clusterFile, "utf8"));
    change(file);
    const path = copy ? join(this.lab.dir, copy) : this.lab.clusterFile;
    writeFileSync(path, stringify(file));
    return path;
  }

  /** Runs a command as root on a host. */
  exec(host: string, command: readonly string[], options?: ExecOptions): Execution {
    return execOnHost(this.lab, host, command, options);
  }

  /** Imports an image of the lab's bundle on every node. */
  importImage(reference: string) {
    return importImage(this.lab, reference, this.listNodes(), (_, ...args) => this.exec(...args));
  }

  async cyclePower(host: string) {
    await stopHost(this.lab, host);
    await startHost(this.lab, host);
  }

  /** Runs a shell script as root on a host. */
  async sh(host: string, script: string) {
    return (await this.exec(host, ["sh", "-ec", script])).stdout;
  }

  async kubectl(args: string[], { host = "cp-1", input = "" } = {}) {
    const command = ["kubectl", "--kubeconfig=/etc/hawser/kubeconfig", "--cache-dir=/tmp/kubectl", ...args];
    return (await this.exec(host, command, { input })).stdout;
  }

  /** The names of the hosts in cluster.yaml, control planes first. */
  listNodes() {
    return this.lab.hosts.filter(({ role }) => role !== "extra").map(({ name }) => name);
  }

  address(host: string) {
    return this.lab.hosts.find(({ name }) => name === host)?.ipv4 ?? "";
  }
}

/** Recent logs of each running host, for diagnosing a failure. */
async function collectHostLogs(cluster: TestCluster) {
  const script = `hostname; journalctl -n 5 -o short-precise -u hawser-agent; journalctl -n 400 -u kubelet | grep ' E[0-9]' | tail -n 4
    kubectl --kubeconfig /etc/hawser/kubeconfig --cache-dir /tmp/kubectl --request-timeout 3s get nodes,pods -A -o wide | grep -v '1/1 *Running'`;
  const executions = cluster.lab.hosts.map(({ name }) => cluster.exec(name, ["sh", "-c", script], { reject: false }));
  return (await Promise.all(executions)).map(({ stdout }) => stdout.replace(/^(.{260}).*/gm, "$1")).join("\n\n");
}

/** Unprovisioned hosts for the tests of one file, or of one `describe`. */
export function useHosts(options: LabOptions, cluster = new TestCluster()): TestCluster {
  let dir = "";
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), "hawser-test-"));
    cluster.lab = await labUp({ source: "packages", ...options, dir });
  });
  afterEach(async ({ task }) => {
    if (task.result?.state === "fail") console.error(await collectHostLogs(cluster));
  });
  afterAll(async () => {
    await labDown(dir);
    rmSync(dir, { recursive: true, force: true });
  });
  return cluster;
}

/** A running cluster. `change` edits its file before the first `up`. */
export function useCluster(
  options: LabOptions,
  change: (file: ClusterFile, lab: Lab) => unknown = () => {},
): TestCluster {
  const cluster = useHosts(options);
  beforeAll(async () => {
    cluster.edit((file) => change(file, cluster.lab));
    await cluster.up();
    await cluster.connect();
  });
  return cluster;
}

export function waitUntil<T>(description: string, attempt: () => Promise<T>, timeoutSeconds = 60): Promise<T> {
  return waitFor(description, { timeoutSeconds }, attempt);
}
